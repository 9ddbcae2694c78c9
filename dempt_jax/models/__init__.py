"""The two model sources, a frozen LLM and an encoder-decoder, and the attention they share."""
