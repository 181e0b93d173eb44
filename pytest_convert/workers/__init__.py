"""Converters and runtimes exit, segfault and hang, so each runs in a process of its own.

A `Launcher` makes `Worker`s, and a worker answers calls in the format of `wire.py`. There are two
launchers: `forked.py` forks a Python that has its libraries imported, and `spawned.py` starts any
command. Nothing here knows a runtime.
"""
