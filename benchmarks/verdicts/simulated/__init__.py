"""Runtimes that evaluate a graph legally, but round otherwise than PyTorch and ONNX Runtime do.

These modules are imported in the plugin's workers, so they import neither torch nor the plugin.
"""
