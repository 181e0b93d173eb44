"""Whether a target's outputs are the reference's, up to rounding. See docs/tolerance.md."""
