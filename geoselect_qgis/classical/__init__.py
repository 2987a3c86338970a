"""The established methods of prospectivity mapping: exploratory analysis, weights of evidence and fuzzy overlay."""
