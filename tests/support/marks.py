"""Marks the further cases of a costly test as slow."""

import pytest


def slow(*values, id=None):
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


def slow_but(names, *quick):
    """One case for each name. Only the `quick` ones run without `DEMPT_SLOW`."""
    assert set(quick) <= set(names)
    return [name if name in quick else slow(name) for name in names]
