"""From drillhole tables to grade and rock type between the holes, with sections and shells.

In the order of the work: `desurvey` and `intervals` place the samples, and `samples` and `composites` prepare them.
`variogram`, `kriging` and `estimation` estimate from the holes alone, and `spectral` from geophysics as well.
`validation` scores both. `sections` and `shells` show the result. A module named after an algorithm, such as
`krige_samples`, holds its function from files to files.
"""
