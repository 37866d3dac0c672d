"""One small reader per outside file format."""
