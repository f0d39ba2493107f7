"""One self-contained HTML file of results."""
