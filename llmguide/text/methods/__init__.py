"""How each text learner makes one round of progress."""
