"""Each step as a plain function from files to files. This is the Python API."""
