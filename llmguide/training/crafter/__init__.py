"""Networks for Crafter."""
