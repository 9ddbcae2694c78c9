"""The back end that asks an OpenAI-compatible server, such as vLLM, llama.cpp or Ollama."""
