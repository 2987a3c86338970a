"""Grade and rock type between drillholes, and their score on hidden holes."""
