"""Starts a fork server or a worker, in an interpreter that need not have this package installed.

Its arguments are the descriptor of a fork server's socket or else "stdio", and modules to import.
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    package = Path(__file__).parents[1]
    sys.path[:] = [entry for entry in sys.path if Path(entry) != package / "workers"]
    # Adding the package's parent to the path would bring in the other environment's numpy too.
    spec = importlib.util.spec_from_file_location("pytest_convert", package / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])

    from pytest_convert.workers import fork_server, stdio_worker

    channel, *modules = sys.argv[1:]
    if channel == "stdio":
        stdio_worker.serve(modules)
    else:
        fork_server.serve(int(channel), modules)
