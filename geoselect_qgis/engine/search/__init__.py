"""Strategies propose subsets and an objective scores them. Neither knows what the other is."""
