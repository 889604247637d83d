"""The potential, the bonus and the audit of abstractions that read observations."""
