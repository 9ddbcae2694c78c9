"""Compares the package's speed with that of its peers: PyTorch, llama.cpp and CTranslate2.

A *measure* is one task, such as training, and its *contestants* are the programs that do it. A
contestant's *entry* is the function that runs it, named as `module.function`. An entry takes the
workload and returns an iterator, which runs one timed *round* for each item. `docs/performance.md`
gives the method.
"""
