"""The networks of text agents, one for each mode."""
