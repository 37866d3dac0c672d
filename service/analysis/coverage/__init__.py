"""Which lines ran, on both sides of a diff."""
