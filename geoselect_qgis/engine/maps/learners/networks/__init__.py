"""The networks, their training and their dense prediction."""
