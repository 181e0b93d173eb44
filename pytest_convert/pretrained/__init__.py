"""Models of `transformers`, which need no declaration. Only a generation check imports it."""
