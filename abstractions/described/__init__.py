"""An abstraction that is guessed from a sentence and some names, and corrected by experience."""
