"""Runtimes that evaluate a graph legally, but round otherwise than PyTorch and ONNX Runtime do.

These modules are imported in the plugin's workers, so none imports the plugin, and only `gpu`
imports torch.
"""
