"""Slow checks that stay outside `make test`. `make stress` and `make fuzz` run them."""
