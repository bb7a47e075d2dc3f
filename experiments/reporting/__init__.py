"""Tables and figures from records: on the terminal, and as Markdown, CSV, LaTeX and HTML."""
