"""The toolbox's section Evidence."""
