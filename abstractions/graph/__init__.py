"""Abstractions given as a graph of named moves."""
