"""Which ground is positive, how it is cut into folds, and which cells are drawn from it."""
