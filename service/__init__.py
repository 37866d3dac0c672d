"""Lockstep: CI and benchmark regression verdicts for GPU libraries."""
