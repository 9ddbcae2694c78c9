"""Aligns the sentences of documents with those of their translations."""
