"""The HTML report: one file, which fetches nothing."""
