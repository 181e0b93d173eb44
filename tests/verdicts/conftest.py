import pytest


@pytest.fixture
def convert_exporter(request):
    """A test with `dynamo` in its name gets that exporter, and the others the run's."""
    if "dynamo" in request.node.originalname:
        return "dynamo"
    return getattr(request, "param", "legacy")
