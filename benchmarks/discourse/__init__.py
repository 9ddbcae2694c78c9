"""DeMPT against its rivals, on sentences whose words the context decides."""
