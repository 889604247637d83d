"""Envs that come with an abstraction: three small worlds, and any PDDL problem."""
