"""Which inputs to try, and the smallest that fails. See docs/search.md."""
