"""From drillhole tables to grade and rock type between the holes, with sections and shells."""
