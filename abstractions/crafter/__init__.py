"""Crafter's tech tree as a planning problem."""
