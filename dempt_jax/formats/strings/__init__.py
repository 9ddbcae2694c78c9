"""The files in which apps keep their messages by key, one language to a file."""
