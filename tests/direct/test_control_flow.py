"""Branches, loops and sequences, on inputs that take each way, through one predictor."""

import numpy as np
import onnx
import pytest

from tests.direct import drawing, kit

ONE = "one = Constant<value_int=1>()  zero = Constant<value_int=0>()"
GRAPHS = {
    "branches of different sizes": """(float[n,3] x) => (float[m,3] y) {
        total = ReduceSum<keepdims=0>(x)  none = Constant<value_float=0.0>()
        is_positive = Greater(total, none)
        y = If(is_positive) <then_branch = a () => (r) { r = Concat<axis=0>(x, x) },
                             else_branch = b () => (s) { s = Identity(x) }> }""",
    "a branch that gives nothing": """(float[n,3] x) => (int64[k] y, float[m,3] z) {
        none = Constant<value_float=0.0>()  is_positive = Greater(x, none)
        places = NonZero(is_positive)  count = Size(places)  six = Constant<value_int=6>()
        is_few = Less(count, six)
        y, z = If(is_few) <
            then_branch = a () => (r, s) {
                r = Constant<value=int64[0] {}>()  s = Constant<value=float[0,3] {}>() },
            else_branch = b () => (u, v) { u = ArgMax<keepdims=0>(places)  v = Neg(x) }> }""",
    "one tensor as three outputs": """(float[n,3] x) => (float[n,3] a, float[n,3] b, float[n,3] c) {
        a = Tanh(x)  b = Identity(a)  c = Tanh(x) }""",
    "branches of different ranks": """(float[n,3] x) => (float y) {
        s = Squeeze(x)  t = Tanh(s)  y = Add(t, s) }""",
    "a rank that only one branch can go on with": """(float[n,3] x) => (float[3] y) {
        axes = Constant<value_ints=[0]>()  top = ReduceMax(x, axes)  n = Shape<end=1>(x)
        ones = Constant<value_ints=[1]>()  same = Div(n, n)  is_one = Equal(same, ones)
        v = If(is_one) <then_branch = a () => (r) { r = Squeeze(top, axes) },
                        else_branch = b () => (s) { s = Identity(top) }>
        y = Transpose<perm=[0]>(v) }""",
    "states that swap": f"""(float[n,3] x) => (float[n,3] a, float[n,3] b) {{
        {ONE}  shape = Shape(x)  n = Gather(shape, zero)  other = Neg(x)
        a, b = Loop(n, , x, other) <body = g (int64 i, bool go, p, q) => (on, q2, sum) {{
            on = Identity(go)  q2 = Identity(q)  t = Tanh(p)  sum = Add(t, q) }}> }}""",
    "a loop that may take no step": f"""(float[n,3] x) => (float[3] last, float[k,3] all) {{
        {ONE}  shape = Shape(x)  n = Gather(shape, zero)  steps = Sub(n, one)
        first = Gather(x, zero)
        last, all = Loop(steps, , first) <body = g (int64 i, bool go, float[3] s)
            => (bool on, float[3] next, float[3] out) {{
            on = Identity(go)  row = Gather(x, i)  next = Add(s, row)  out = Abs(next) }}> }}""",
    "a loop that stops by itself and grows": """(float[n,3] x) => (float[m,3] y) {
        yes = Constant<value=bool {1}>()  limit = Constant<value_int=20>()
        y = Loop("", yes, x) <body = g (int64 i, bool go, s) => (on, next) {
            t = Sin(s)  next = Concat<axis=0>(s, t)
            size = Size(next)  on = Less(size, limit) }> }""",
    "a loop in a loop": f"""(float[n,3] x) => (float[n,3] y) {{
        {ONE}  shape = Shape(x)  n = Gather(shape, zero)  w = Tanh(x)
        y = Loop(n, , x) <body = g (int64 i, bool go, s) => (on, next) {{
            on = Identity(go)
            next = Loop(i, , s) <body = h (int64 j, bool go2, u) => (on2, v) {{
                on2 = Identity(go2)  e = Exp(w)  v = Add(u, e) }}> }}> }}""",
    "a scan backwards along an axis": """(float[n,3] x) => (float[n] last, float[n,3] all) {
        axes = Constant<value_ints=[1]>()  first = ReduceSum<keepdims=0>(x, axes)
        last, all = Scan(first, x) <num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[1],
            scan_input_directions=[1], body = g (float[n] s, float[n] e) => (next, out) {
            next = Mul(s, e)  out = Neg(next) }> }""",
    "a list that a loop fills": f"""(float[n,3] x) => (float[m,3] y, int64 count) {{
        {ONE}  shape = Shape(x)  n = Gather(shape, zero)  empty = SequenceEmpty()
        list = Loop(n, , empty) <body = g (int64 i, bool go, seq(float[k,3]) s)
            => (on, next) {{
            on = Identity(go)  axes = Constant<value_ints=[0]>()  j = Add(i, one)
            end = Unsqueeze(j, axes)  head = Slice(x, axes, end)
            next = SequenceInsert(s, head, zero) }}>
        y = ConcatFromSequence<axis=0>(list)  count = SequenceLength(list) }}""",
    "a tensor split into a list": """(float[n,3] x) => (float[3,n] y, float[3] last) {
        rows = SplitToSequence<keepdims=0>(x)  end = Constant<value_int=-1>()
        mapped = SequenceMap(rows) <body = g (float[3] r) => (float[3] t) { t = Tanh(r) }>
        x0 = SequenceAt(rows, end)  longer = SequenceInsert(mapped, x0)
        same = SequenceErase(longer)
        y = ConcatFromSequence<axis=1, new_axis=1>(same)  last = SequenceAt(rows, end) }""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_it_agrees_with_onnxruntime(shared_toolchain, tmp_path, name):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> g {GRAPHS[name]}')
    rng = np.random.default_rng(0)
    feeds = [
        {"x": rng.standard_normal((n, 3), np.float32) + mean}
        for n, mean in ((3, 2), (1, -2), (4, -2), (1, 2))
    ]
    wanted = [drawing.in_onnxruntime(model, arrays) for arrays in feeds]
    settings = kit.WITH_AND_WITHOUT_ONEDNN
    for runs in kit.in_paddle(shared_toolchain, tmp_path / "m", model, feeds, settings=settings):
        faults = [kit.difference(*pair, 1e-5, 1e-5) for pair in zip(runs, wanted, strict=True)]
        assert faults == [None] * len(feeds)
