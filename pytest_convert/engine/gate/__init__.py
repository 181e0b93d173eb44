"""The upgrade gate: what changed since a baseline, and which release changed it."""
