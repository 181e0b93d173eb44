"""One cell from top to bottom. Start reading at `roundtrip.py`."""
