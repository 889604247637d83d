"""A regular package, so that the one that opensimplex installs by this name cannot hide it."""
