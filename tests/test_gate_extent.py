"""A known failure that grows fails the gate, and one that stays or shrinks does not."""

import pytest
import torch

from pytest_convert import Dim, Input
from pytest_convert.engine.gate.baseline import Baseline, StoredResult
from tests.engine import Lambda

pytestmark = pytest.mark.usefixtures("warm_workers")

exporting = torch.onnx.is_in_onnx_export
X = {"inputs": {"x": ("n", 40)}, "dims": {"n": (1, 64)}, "examples": 40}


def model(fault, right=lambda y: y):
    """`fault` changes the export's outputs, given the batch size."""

    def forward(x):
        y = x.tanh()
        return fault(y, x.shape[0]) if exporting() else right(y)

    return Lambda(forward)


@pytest.fixture
def gate(check, tmp_path):
    """Writes a baseline of one cell, and returns what another cell changes against it."""

    def run(cell, baseline, update):
        source, given = cell if isinstance(cell, tuple) else (cell, {})
        options = {"update_baseline": update, "diagnosis": False}
        return check(source, options, baseline=baseline, **{**X, "targets": "onnxruntime", **given})

    def gate(before, after):
        entry = StoredResult.from_json(run(before, Baseline(1), update=True).entry)
        Baseline(1, {}, {entry.key: entry}).write(tmp_path / "baseline.json")
        baseline = Baseline.read(tmp_path / "baseline.json")
        assert run(before, baseline, update=False).changes == ()
        return run(after, baseline, update=False).changes

    return gate


def kinds(changes):
    return [str(change.kind) for change in changes]


def at_one(y, n):
    return y * (1 + (n == 1).float())


def one_column(y, factor):
    return y * torch.where(torch.arange(40) == 7, factor, 1.0)


CHANGES = {
    "to other sizes": (at_one, lambda y, n: at_one(y, n) + ((n > 11) & (n < 25)), "worse"),
    "to one size": (at_one, lambda y, n: at_one(y, n) + (n == 37), "worse"),
    "to a drift elsewhere": (at_one, lambda y, n: at_one(y, n) + 1e-4, "worse"),
    "to large values": (at_one, lambda y, n: at_one(y, n) + (y.abs().mean() > 0.99), "worse"),
    "to garbage": (lambda y, n: y + 1e-3, lambda y, n: -100 * y, "worse"),
    "to NaN": (lambda y, n: -y, lambda y, n: y * torch.nan, "worse"),
    "to a column": (lambda y, n: y + 1e-3, lambda y, n: one_column(y + 1e-3, 1.02), "worse"),
    "under garbage": (lambda y, n: -y, lambda y, n: one_column(-y, 1.02), "altered"),
    "to other garbage": (lambda y, n: y.flip(1), lambda y, n: y.roll(1, 1), "altered"),
    "under a wrong shape": (lambda y, n: y[:, 1:], lambda y, n: y[:, 1:] / 2, "altered"),
    "to another shape": (lambda y, n: y[:, 1:], lambda y, n: y[:, 30:], "altered"),
    "under a wrong dtype": (lambda y, n: y.double(), lambda y, n: -y.double(), "altered"),
    "to milder garbage": (lambda y, n: -10 * y, lambda y, n: y.flip(1), "altered"),
    "to zeros": (lambda y, n: -2 * y, lambda y, n: y * 0, "altered"),
    "to a smaller drift": (lambda y, n: y + 1e-2, lambda y, n: y + 1e-4, "better"),
    "to fewer sizes": (lambda y, n: y + 1, lambda y, n: y + (n == 1), "better"),
    "by nothing visible": (lambda y, n: y * 1.001, lambda y, n: y * 1.002, None),
    "by a little": (lambda y, n: y + 1e-3, lambda y, n: y + 1.5e-3, None),
    "to half": (lambda y, n: y + 0.5, lambda y, n: y + 0.25, None),
    "by rounding": (lambda y, n: -y, lambda y, n: -(y / 3) * 3, None),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_known_failure_changes(gate, name):
    before, after, kind = CHANGES[name]
    assert kinds(gate(model(before), model(after))) == ([kind] if kind else [])


def test_rounding_on_inputs_that_passed_makes_no_room_for_a_fault(gate):
    """Any of these bytes may round either way, and the fault moves each by far more."""

    def to_bytes(shift):
        def forward(x):
            y, n = (x.half().sigmoid() * 100 + 100).round(), x.shape[0]
            if exporting():
                y = y + 40 * (n == 1).half() - shift * (n > 1).half()
            return y.to(torch.uint8)

        return Lambda(forward)

    assert kinds(gate(to_bytes(0), to_bytes(16))) == ["worse"]


def test_noise_excuses_other_wrong_values_only_under_another_setup(gate):
    """The sum is all rounding noise, so another runtime may move it as far as this fault does."""

    def summing(offset):
        def forward(x):
            y = x.tanh()
            noisy = (y + 4096).sum(1, keepdim=True) - 40 * 4096
            return torch.cat([-y, noisy + offset] if exporting() else [y, noisy], 1)

        return Lambda(forward)

    assert kinds(gate(summing(0), summing(1 / 64))) == ["altered"]
    other_setup = {"settings": {"onnxruntime": {"threads": 1}}}
    assert kinds(gate(summing(0), (summing(1 / 64), other_setup))) == []


def test_it_spreads_to_another_output(gate):
    def both(y):
        return y + 0, y * 2

    before = model(lambda y, n: (y + 1e-3, y * 2), both)
    after = model(lambda y, n: (y + 1e-3, y * 2.001), both)
    (change,) = gate(before, after)
    assert change.kind == "worse"
    assert "output 1" in change.text


def test_a_wrong_index_that_comes_nearer_is_still_another(gate):
    def first(y):
        return y[0].argmax(0, keepdim=True)

    before = model(lambda y, n: first(y) + 90, first)
    assert kinds(gate(before, model(lambda y, n: first(y) + 30, first))) == ["altered"]


def test_wrong_indices_become_other_wrong_indices(gate):
    def ranks(y):
        return y.argmax(1)

    before = model(lambda y, n: y.argmin(1), ranks)
    after = model(lambda y, n: y.flip(1).argmin(1), ranks)
    assert gate(before, after)[0].kind.regression


def test_a_run_that_throws_spreads(gate):
    def fixed(size):
        return model(lambda y, n: y + torch.zeros(size, 40)[:n])

    assert kinds(gate(fixed(63), fixed(20))) == ["worse"]


BOUNDED = {"inputs": {"x": Input(("n", 40), low=-2, high=2)}}
SAMPLES = [{"x": torch.eye(40)}, {"x": torch.ones(2, 40)}]
WEAKER = {
    "top": ({}, {"dims": {"n": (1, 32)}}, "dim 'n' was 1 to 64, and is now 1 to 32"),
    "bottom": ({}, {"dims": {"n": (2, 64)}}, "is now 2 to 64"),
    "steps": ({"dims": {"n": (8, 64)}}, {"dims": {"n": Dim(8, 64, 8)}}, "in steps of 8"),
    "static": ({}, {"inputs": {"x": (2, 40)}, "dims": {}}, "no longer varies"),
    "assume": ({}, {"assume": lambda s: s["n"] != 13}, "`assume` allows fewer sizes"),
    "tighter assume": (
        {"assume": lambda s: s["n"] < 50},
        {"assume": lambda s: s["n"] < 49},
        "no longer allows n=49",
    ),
    "bounded": ({}, BOUNDED, "ranged from -inf to inf, and now from -2 to 2"),
    "bounds": (BOUNDED, {"inputs": {"x": Input(("n", 40), low=0, high=2)}}, "now from 0 to 2"),
    "made": (
        {},
        {"inputs": {"x": Input(("n", 40), make=lambda rng, s, _: rng.random((s["n"], 40)))}},
        "from a `make`",
    ),
    "stated": ({}, {"atol": 1e-2}, "was measured, and is now atol=0.01"),
    "looser": ({"atol": 1e-3}, {"atol": 1e-3, "rtol": 1e-2}, "is now atol=0.001, rtol=0.01"),
    "examples": ({}, {"examples": 5}, "it tries 5 inputs, and tried 40"),
    "samples": ({"samples": SAMPLES}, {"samples": SAMPLES[:1]}, "1 samples, and had 2"),
}


@pytest.mark.parametrize("name", WEAKER)
def test_a_weaker_check(gate, name):
    before, after, text = WEAKER[name]
    changes = gate((torch.nn.Tanh(), before), (torch.nn.Tanh(), after))
    assert [c for c in changes if c.kind == "weaker" and text in c.text]


@pytest.mark.parametrize("name", WEAKER)
def test_a_stronger_check_is_no_regression(gate, name):
    after, before, _ = WEAKER[name]
    changes = gate((torch.nn.Tanh(), before), (torch.nn.Tanh(), after))
    assert [change for change in changes if change.kind.regression] == []


@pytest.mark.parametrize("weaker", [{"dims": {"n": (1, 8)}}, {"atol": 5}])
def test_a_weaker_check_fixes_nothing(gate, weaker):
    large = model(lambda y, n: y * (1 + (n > 32).float()))
    assert set(kinds(gate(large, (large, weaker)))) - {"reference not compared"} == {"weaker"}


@pytest.mark.parametrize("example", [2, 3])
def test_an_export_that_computes_much_more(gate, example):
    def passes(count, n):
        def forward(self, x):
            copies = [self.layer(x + i - i) for i in range(count if exporting() else 1)]
            return sum(copies) / len(copies)

        torch.manual_seed(0)
        return Lambda(forward, layer=torch.nn.Linear(40, 8)), {**BOUNDED, "example": {"n": n}}

    change = gate(passes(1, 2), passes(2, example))[-1]
    assert change.kind == "heavier"
    assert change.text == "the graph takes 1,280 multiply-adds at n=2, and took 640"


def test_an_export_that_holds_much_more(gate):
    (change,) = gate(model(lambda y, n: y), model(lambda y, n: y + torch.zeros(64, 40)[:n]))
    assert change.kind == "heavier"
    assert "bytes of weights" in change.text


def test_a_larger_model_is_reported_and_is_no_regression(gate):
    (change,) = gate(torch.nn.Linear(40, 2), torch.nn.Linear(40, 200))
    assert change.kind == "reference not compared"
    assert "multiply-adds" in change.text


LAYERS = {
    "conv": (torch.nn.Conv1d(4, 6, 3, groups=2), 2 * 6 * 8 * 2 * 3),
    "transposed": (torch.nn.ConvTranspose1d(4, 6, 3), 2 * 4 * 10 * 6 * 3),
    "matmul": (torch.nn.Linear(10, 5), 2 * 4 * 5 * 10),
    "gru": (torch.nn.GRU(10, 3), 2 * 4 * 9 * (10 + 3)),
    "einsum": (Lambda(lambda x: torch.einsum("...id,...jd->...ij", x, x)), 2 * 4 * 4 * 10),
}


@pytest.mark.parametrize("name", LAYERS)
def test_multiply_adds(check, name):
    layer, count = LAYERS[name]
    given = {"inputs": {"x": (2, 4, 10)}, "examples": 2, "targets": "onnxruntime"}
    result = check(layer, baseline=Baseline(1), **given)
    assert result.entry["cost"]["multiply_adds"] == count


ONLY_WEAKER = {
    "even sizes": (("n", 40), ("2*n", 40)),
    "tied otherwise": (("n", "m", "m"), ("n", "n", "m")),
    "wide bounds": (Input(("n", 40), low=0, high=65535), ("n", 40)),
}


@pytest.mark.parametrize("name", ONLY_WEAKER)
def test_an_input_that_covers_less(gate, name):
    cells = [(torch.nn.Tanh(), {"inputs": {"x": x}, "dims": {}}) for x in ONLY_WEAKER[name]]
    assert "weaker" in kinds(gate(*cells))


def test_one_tolerance_traded_for_the_other(gate):
    cells = [(torch.nn.Tanh(), stated) for stated in ({"atol": 0.1}, {"rtol": 0.02})]
    assert kinds(gate(*cells)) == ["weaker"]


def test_a_file_that_loses_its_reference(gate, tmp_path):
    path = tmp_path / "model.onnx"
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}}
    torch.onnx.export(torch.nn.Sigmoid(), (torch.ones(2, 40),), str(path), dynamo=False, **axes)
    changes = gate((path, {"reference": torch.nn.Tanh()}), path)
    assert kinds(changes) == ["reference not compared", "weaker"]


def made(high):
    return {"x": Input(("n", 40), make=lambda rng, sizes, _: rng.random((sizes["n"], 40)) * high)}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"inputs": made(9)}, {"inputs": made(0.5)}),
        (
            {**BOUNDED, "samples": [{"x": torch.full((2, 40), 9)}]},
            {**BOUNDED, "samples": SAMPLES[:1]},
        ),
    ],
)
def test_a_failing_input_that_is_replaced_fixes_nothing(gate, before, after):
    large = model(lambda y, n: y + (y > 0.999))
    assert kinds(gate((large, before), (large, after))) == ["reference not compared", "weaker"]


def test_named_outputs_may_come_in_any_order(gate):
    def named(order):
        def forward(x):
            outputs = {"a": x.tanh() + exporting(), "b": x.cos()}
            return {name: outputs[name] for name in order}

        return Lambda(forward)

    assert gate(named("ab"), named("ba")) == ()


@pytest.mark.parametrize("rare", [lambda y: y == 0, lambda y: (y - 0.5).abs() < 2e-5])
def test_a_longer_search_finds_no_regression_in_a_failure_of_rare_values(gate, rare):
    wrong = model(lambda y, n: y + rare(y))
    wide = {"dims": {"n": (1, 300)}}
    assert gate((wrong, {**wide, "examples": 120}), (wrong, {**wide, "examples": None})) == ()


def test_it_spreads_to_a_size_that_the_baseline_never_tried(gate):
    wide = {"dims": {"n": (1, 5000)}, "examples": None}
    after = model(lambda y, n: at_one(y, n) + (n == 3777))
    (change,) = gate((model(at_one), wide), (after, wide))
    assert "now also fails at n=3777" in change.text


def test_a_criterion_that_is_new_or_lower_is_weaker(project):
    source = """
    from pytest_convert import Cosine
    def test_it(convert_exports):
        def script():
            x = torch.randn(2, 9)
            torch.onnx.export(Good(), (x,), "m.onnx", opset_version=12, dynamo=False)
        convert_exports(script, compare={}, examples=3)
    """

    def run(criterion, *more):
        project.write(source.format(criterion))
        gate = ["--convert-targets=onnxruntime", "--convert-baseline=b.json", "--opsets=9"]
        return project.run(*gate, *more)

    assert run(None, "--convert-update-baseline").ret == 0
    assert "criterion" not in (project.path / "b.json").read_text()
    run("Cosine(0.99)").stdout.fnmatch_lines(["weaker: *was measured, and is now Cosine(0.99)"])
    assert run("Cosine(0.99)", "--convert-update-baseline").ret == 0
    assert run("Cosine(0.999)").ret == 0
    assert run("Cosine(0.9)").ret == 1
