"""The maps that the trade has long made: weights of evidence and fuzzy overlay."""
