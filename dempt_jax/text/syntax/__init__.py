"""The syntaxes of programs' messages, each with a small parser. `protected.py` runs them."""
