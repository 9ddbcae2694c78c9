"""Models on disk and in memory: folders, settings, cards and export."""
