"""The potential of a Crafter plan, and a walker that carries one out."""
