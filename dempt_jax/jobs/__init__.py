"""Translating whole files and folders: in batches, resumably, and without JAX."""
