"""From gravity, magnetic, DC and IP readings to volumes."""
