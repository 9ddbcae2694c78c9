"""Reads and writes Word files (.docx)."""
