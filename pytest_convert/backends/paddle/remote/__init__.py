"""Code that runs in workers, perhaps under another interpreter that has no torch."""
