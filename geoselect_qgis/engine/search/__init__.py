"""What maps and drillholes share: the search, the nested holdout, the blend's vote and the verdict."""
