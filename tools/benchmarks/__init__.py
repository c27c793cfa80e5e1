"""The contenders of tools/benchmark.py. Each is a function that calls `serve` with its step."""
