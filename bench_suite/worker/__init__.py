"""The process that times benchmarks, inside the tested project's environment."""
