"""Which learners make a map, and how its search and holdout are run."""
