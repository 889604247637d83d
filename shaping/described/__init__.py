"""The potential of an abstraction that is learned while the agent trains."""
