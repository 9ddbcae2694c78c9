"""Reads Markdown and MDX. The parser only locates the text, so all else stays as written."""
