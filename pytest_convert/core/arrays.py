"""The types of the values that go in and out of a model. Import it only where numpy is wanted."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
"""By name."""
