"""Budwood beside other ways to keep a prompt, on one model and the same threads."""
