"""The convolutional networks. These modules import torch."""
