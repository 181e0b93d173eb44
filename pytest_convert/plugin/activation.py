"""Waking the plugin, once an option or a test needs it."""

from __future__ import annotations

import pytest

from pytest_convert.plugin import flags, ledger, seeding
from pytest_convert.plugin.reporter import Reporter
from pytest_convert.plugin.run import RUN, Run, usage_errors


def activate(config: pytest.Config) -> Run:
    if RUN not in config.stash:
        with usage_errors():
            run = config.stash[RUN] = Run(config, config.stash[flags.TERMINAL])
        config.add_cleanup(run.toolchain.close)
        parts = [run, ledger, seeding]
        if not hasattr(config, "workerinput"):
            parts.append(Reporter(run))
        for part in parts:
            config.pluginmanager.register(part)
    return config.stash[RUN]
