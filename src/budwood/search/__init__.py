"""Rank texts for a query, or abstain."""
