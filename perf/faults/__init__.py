"""Builds under faults. See `python -m perf.faults --help`."""
