"""One module for each page of results. Its docstring heads the page; `SECTIONS` fills it."""
