"""From a map to decisions: targets, their sheets, and the score of any map."""
