"""Spreading work over a Ray cluster."""
