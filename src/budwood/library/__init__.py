"""Verified solutions: learning them, and solving with them."""
