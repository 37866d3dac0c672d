"""A Report as Markdown, HTML, terminal text, JSON and CSV."""
