"""Text with inline markup as a tree: its nodes, its sentences, and their way into a translation."""
