"""ONNX ops in Paddle's own API, for the few that X2Paddle maps wrongly and no rewrite avoids.

Each function is named for its op, and takes its inputs by position and its attributes by keyword.
An input annotated `Known` arrives as a number or a list where it is a small constant. `result`
is the output's shape as far as ONNX can infer it, with -1 for a dynamic size.

These files are copied beside the code that X2Paddle generates, so they import only each other.
"""
