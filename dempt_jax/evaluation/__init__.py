"""Metrics, significance tests, contrastive sets, analyses of context, and rating sheets."""
