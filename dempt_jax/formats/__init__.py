"""Reads files and writes their translations. `registry.py` is the table of formats."""
