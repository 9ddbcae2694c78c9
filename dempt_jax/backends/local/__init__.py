"""The back end that runs a model in this process, with JAX."""
