"""Documents and files through the engine: batches, context, the glossary and the journal."""
