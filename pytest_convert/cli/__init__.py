"""The `pytest-convert` command. Exit status: 0 all is well, 1 a check failed, 2 a usage error."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence

from pytest_convert.cli import files, repairs, report, script, upgrade
from pytest_convert.core.errors import UsageError
from pytest_convert.core.phrases import FrontEnd, worded


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # The locale may lack a name's letters.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # A script or a transform may import it.
    words = list(sys.argv[1:] if argv is None else argv)
    end = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(prog="pytest-convert", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (script, files, repairs, upgrade, report):
        module.register(commands)
    arguments = parser.parse_args(words[:end], argparse.Namespace(rest=words[end + 1 :]))
    try:
        status = int(arguments.run(arguments))
        sys.stdout.flush()
        return status
    except UsageError as error:
        print(f"pytest-convert: {worded(error.message, FrontEnd.COMMAND)}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"pytest-convert: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
