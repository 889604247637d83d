"""Scripts that measure the figures in the docs. Run them with `python -m benchmarks.<name>`."""
