"""Evaluations of an ONNX graph that run in workers."""
