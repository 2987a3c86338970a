"""Synthetic data whose answer is known, for the demos, the tests and the benchmarks."""
