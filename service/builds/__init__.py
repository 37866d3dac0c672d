"""A build's life: plan, advance, publish."""
