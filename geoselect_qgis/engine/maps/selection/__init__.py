"""Which evidence helps: a subset's score, the subset to recommend, and each survey's worth."""
