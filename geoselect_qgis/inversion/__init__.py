"""Geophysical inversion: gravity, magnetic, DC and IP readings become volumes of rock properties.

`invert_anomalies` and `invert_dc_ip` are the ways in, from files to files. They read surveys (`anomaly_files`,
`electrical_files`), and hand arrays to `potential_fields` and `dcip`. Those design a mesh (`meshes`, `domains`), build
a forward operator (`prisms`, `potentials`) and a model objective function (`regularisation`), and call the `solver`.
"""
