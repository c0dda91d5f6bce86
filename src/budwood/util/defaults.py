"""Defaults that `--help` shows. They stand apart, so that showing them imports no feature."""

DEFAULT_ANSWER_TOKENS = 512
DEFAULT_SAMPLES = 5
DEFAULT_PROGRAM_TOKENS = 512
AUTO = "auto"
"""In place of a skill's name."""
# Chosen on training questions: see docs/benchmarks.md.
DEFAULT_CONFIDENCE = 0.77
