"""Pure functions and the value types that every part shares."""
