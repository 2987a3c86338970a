"""Grade and rock type between drillholes, from spectral features of volumes of physical properties.

The method is that of "3D Geophysical Predictive Modeling by Spectral Feature Subset Selection in Mineral Exploration"
(Abbassi et al., 2022), which these modules call the paper. `wavelets` and `features` make the candidate features.
`procedure` selects among them, with `learners` and `marquardt`, and `holdout` scores that by nested cross-validation.
`prediction` applies the model. `extract_features` and `search_spectral` hold the functions from files to files.
"""
