"""From units to their translations: prepare, recall, dispatch, check, assemble; and file jobs."""
