"""Where the engine runs: its packages, a private environment for them, another interpreter, and Dask clusters.

The engine is the numerical code that needs packages, such as torch or SimPEG, which QGIS's own Python may lack.
"""
