"""From raw surveys to a stack of evidence layers."""
