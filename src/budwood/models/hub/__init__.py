"""Fetching models from a Hugging Face hub, or from its cache on this machine."""
