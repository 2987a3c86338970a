"""From a finished map to targets, and to how soon it finds the deposits."""
