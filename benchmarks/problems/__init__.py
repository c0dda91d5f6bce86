"""Seeded problem sets for the benchmark of the verified library.

Run `python -m benchmarks.problems DATA_FOLDER OUT_FOLDER`. Problems and answers come from
reasoning-gym and from GSM8K, SVAMP and MBPP in DATA_FOLDER. The programs, the rewordings and the
near-miss edits with their formulas are model-written.
"""
