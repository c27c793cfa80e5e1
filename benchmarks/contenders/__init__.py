"""The contenders of benchmarks/speed.py. Each is a function that calls `serve` with its step."""
