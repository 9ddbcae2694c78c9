"""Keeps a project's translations up to date.

`project` lists the outputs. `plan` compares each with its source and the `lock`, `update` has what
is missing translated, and `store` writes the outputs and the lock so that a kill loses nothing.
"""
