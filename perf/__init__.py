"""Benchmarks. Run `python -m perf.bench`, `.sweep`, `.startup`, `.interfaces` or `.chart`."""
