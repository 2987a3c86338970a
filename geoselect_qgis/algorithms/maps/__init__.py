"""The toolbox's sections Prospectivity maps and Prospectivity, step by step."""
