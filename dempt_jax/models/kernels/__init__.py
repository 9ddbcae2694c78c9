"""Attention for whole phases, which never keeps a matrix of scores for the backward pass."""
