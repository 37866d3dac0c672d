"""Git, the source of truth for ancestry, configuration and diffs."""
