"""Reduced precision and generation on pretrained models, and how well `try` tells a slowdown."""
