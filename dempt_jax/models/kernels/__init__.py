"""Attention kernels for whole sequences. None keeps its scores for the backward pass."""
