"""A map's AUC, and how sure it is."""
