"""Documents, languages, tokenisers, glossaries and prompt templates. No JAX."""
