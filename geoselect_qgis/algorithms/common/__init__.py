"""What every algorithm shares: parameters, layers in, outputs and their styles."""
