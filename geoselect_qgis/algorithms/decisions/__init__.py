"""The toolbox's section Decisions."""
