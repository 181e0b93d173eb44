"""Converters and runtimes exit, segfault and hang, so each runs in a process of its own."""
