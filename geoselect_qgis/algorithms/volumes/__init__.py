"""The toolbox's section Volumes and drillholes."""
