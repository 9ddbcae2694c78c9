"""The first check of a GPU or a TPU: whether its results are right, and how fast it is.

The check is divided into *parts*. Each runs in a process of its own, under a time limit. A part's
*entry* is the function that runs it, which takes a `Job` and returns figures.
`docs/scaling.md` describes the parts and the results.
"""
