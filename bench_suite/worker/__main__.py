"""Run by path. Makes bench_suite importable, and nothing else of Lockstep's environment."""

import importlib.util
import sys
from pathlib import Path

folder = Path(__file__).parents[1]
sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
spec = importlib.util.spec_from_file_location("bench_suite", folder / "__init__.py")
assert spec and spec.loader
sys.modules["bench_suite"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["bench_suite"])

if __name__ == "__main__":  # multiprocessing imports this file again in a benchmark's children
    importlib.import_module("bench_suite.worker.serve").main()
