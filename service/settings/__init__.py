"""The LOCKSTEP_* variables."""
