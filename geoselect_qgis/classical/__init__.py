"""The methods that the trade has long used: a look at each layer, weights of evidence and fuzzy overlay."""
