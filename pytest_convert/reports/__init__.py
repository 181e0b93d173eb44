"""Reports of a run, made from its results alone: the terminal table, JSON, HTML and Markdown."""
