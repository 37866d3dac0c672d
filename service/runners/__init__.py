"""Everything that happens on a GPU host: leases, checkouts, sandboxes and measurement."""
