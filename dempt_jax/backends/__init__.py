"""What turns a sentence into its translation: the interface, a local model, and an endpoint."""
