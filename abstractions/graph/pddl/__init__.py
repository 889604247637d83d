"""PDDL domains and problems as `Problem`s."""
