"""Verified queries: methods whose program is SQL on the collection's database."""
