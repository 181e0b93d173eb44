"""The runtimes that are checked against the reference: one folder each, behind `target.Target`."""
