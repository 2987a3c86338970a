"""The toolbox's section Set-up."""
