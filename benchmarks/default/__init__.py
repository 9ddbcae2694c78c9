"""Measures the default translator, and the prompts that it was chosen from."""
