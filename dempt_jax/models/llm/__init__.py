"""Frozen language models, which run tokens after a list of KV segments."""
