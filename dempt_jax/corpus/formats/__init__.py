"""Files as people have them, read and written back. `docs/files.md` describes each format."""
