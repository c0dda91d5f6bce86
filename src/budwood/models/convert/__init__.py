"""Safetensors → GGUF, without torch."""
