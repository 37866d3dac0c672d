"""What the dashboard reads: one module for each family of pages."""
