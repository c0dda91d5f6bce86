"""Proof: exactness, positions, replay and receipts."""
