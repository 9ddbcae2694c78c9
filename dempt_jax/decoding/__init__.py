"""The engine, its beam search, and the scoring of given translations."""
