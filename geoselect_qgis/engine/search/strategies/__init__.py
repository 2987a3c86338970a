"""Ways of proposing subsets, one a file. A strategy never knows what scores them."""
