"""From a corpus to packed batches: tokens, context windows, examples and rows. No JAX."""
