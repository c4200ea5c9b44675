"""Side-by-side timings against peers, with every answer checked. Run `python -m benchmarks`."""
