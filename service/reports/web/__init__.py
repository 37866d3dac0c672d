"""HTML that the dashboard and the self-contained comparison share."""
