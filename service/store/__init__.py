"""Tables and queries, the job queue among them."""
