"""Plain values and plumbing that every layer shares. Nothing here imports a framework."""
