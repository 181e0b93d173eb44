"""The direct converter: from an ONNX graph to a Paddle program, with no X2Paddle.

It runs in a worker under Paddle's interpreter, in two steps.

1. `walk` calls one function of `ops` for each node. Those are written on `tensors`, a small array
   library that computes at once whatever is known, such as constants and arithmetic on sizes, and
   notes each other step as a call of Paddle's API in a `program.Block`. Every tensor's dtype and
   rank are known, and each of its sizes is a number or a formula of `sizes`.
2. `recording` makes the calls that the outputs need, and Paddle records and saves them.

Paddle does nothing in the first step, so a branch or a loop's body can be tried and thrown away,
a step that is asked for twice is noted once, and every refusal is known before any work is done.
"""
