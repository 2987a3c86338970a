"""What maps and drillholes share: the search for a subset, and the statistics of hidden data."""
