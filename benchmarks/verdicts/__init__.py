"""How often the plugin's verdict on values is wrong, in either direction.

The plugin is driven only through `tests.engine.check` and its public declarations, so this package
can be copied into another release to measure that release.
"""

import os

# ONNX Runtime reads this when it is imported, and this package imports it itself.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
