"""The parts of the GitHub stand-in. It imports nothing from the code that it tests."""
