"""Comparisons of systems, from a corpus to a table. `docs/experiments.md` describes them."""
