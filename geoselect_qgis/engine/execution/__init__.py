"""Where work runs and for how long: other interpreters, clusters, the journal and the budget."""
