"""A failure as its user reads it: what broke, whose fault it is, and what to do next."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_convert.backends import registry, repair
from pytest_convert.backends.target import Target
from pytest_convert.core import phrases
from pytest_convert.core.results import (
    UPSTREAM,
    ErrorKind,
    Frozen,
    Node,
    Outcome,
    Result,
    Stage,
    Status,
    Tool,
    format_sizes,
)
from pytest_convert.core.text import printable
from pytest_convert.engine.job import Job
from pytest_convert.spec.arguments import FileArguments

_BLAME: dict[str, str] = {
    Tool.ONNXSIM: "The graph was right until it was simplified: the fault is in onnxsim.",
    Tool.QUANTIZATION: "The file is quantized, so it is meant to differ from a float module.",
    Tool.TRANSFORM: "The graph was right until it was transformed.",
    Tool.SCRIPT: "The graph was right as it was exported, and the script changed it afterwards.",
    Tool.FLOAT16: "The graph overflows float16. A CPU may hide that by computing in float32.",
    Tool.EXPORTER: "The ONNX graph is already wrong there, so the fault is in the export.",
    Tool.ONNXRUNTIME: "The fault is in ONNX Runtime.",
}
_INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger", "QLinearMatMul", "QLinearConv")


def added_to(job: Job, result: Result) -> Result:
    """The result, with a message on each outcome that is no pass."""
    targets = {
        name: replace(outcome, message=_message(job, result, name))
        if outcome.status is not Status.PASSED
        else outcome
        for name, outcome in result.targets.items()
    }
    return replace(result, targets=targets)


def _message(job: Job, result: Result, name: str) -> str:
    outcome, target = result.targets[name], job.target(name)
    title, cell = target.title, [result.device]
    if result.opset is not None:
        cell.insert(0, f"opset {result.opset}")
    where = printable(f"({', '.join(filter(None, [result.name, *cell]))})")
    if outcome.status is Status.XPASSED:
        return (
            f"{title} passes {where}, but is marked as a known failure: {outcome.reason}\n"
            "If the fault is fixed, remove the `convert_xfail` marker or narrow it."
        )
    head = _headline(job, result, target, where)
    rows = [f"  {label:<11} {printable(text)}" for label, text in _rows(job, result, name)]
    return "\n".join([head.strip(), "", *rows])


def _headline(job: Job, result: Result, target: Target, where: str) -> str:
    outcome, title = result.targets[target.name], target.title
    at = f" at {format_sizes(outcome.sizes)}" if outcome.sizes else ""
    if outcome.sample is not None:
        at = f" on sample {outcome.sample}{at}"
    if outcome.stage is Stage.EXPORT:
        return f"PyTorch cannot export the model to ONNX {where}, so there is no graph to run."
    if outcome.stage is Stage.CONVERT and outcome.tool == Tool.TRANSFORM:
        return f"The transform fails {where}, so there is no graph to run."
    if outcome.stage is Stage.CONVERT:
        converter = "onnxsim" if outcome.tool == Tool.ONNXSIM else target.converter_title
        if outcome.converter != target.converter_tool:
            converter = f"The {outcome.converter} converter"
        if converter is None:
            return f"{title} cannot convert the model {where}."
        return f"{converter} cannot convert the model for {title} {where}."
    what = f"differs from {result.reference}"
    if outcome.stage in (Stage.LOAD, Stage.RUN):
        what = f"cannot {outcome.stage} the model"
    if outcome.tool == Tool.FLOAT16:
        title = "In real float16, the graph"
    blame = ""
    if outcome.tool in _BLAME:
        blame = _BLAME[outcome.tool]
    elif outcome.tool and _is_the_users(job, target.name) and not outcome.fixed_by_settings:
        blame = f"The fault is in the pipeline that made your model, or in {title}."
    elif outcome.tool:
        blame = f"The fault is in {target.blame.get(outcome.tool, title)}."
    if outcome.cuda_only and target.accelerator:
        where_else = "the same model passes that input on the CPU"
        blame += f" It shows on {target.accelerator.name} alone: {where_else}."
    if outcome.inconclusive and not outcome.tool:
        blame = "Rounding or ties could explain that, so these inputs cannot show a pass."
    if outcome.other_weights:
        blame = "The file holds other weights than the module, as if from another checkpoint."
    if outcome.flaky:
        blame = "It is flaky: the same input passed in a new process."
    return f"{title} {what}{at} {where}.\n{blame}"


def _rows(job: Job, result: Result, name: str) -> Iterator[tuple[str, str]]:
    outcome = result.targets[name]
    yield "stage", str(outcome.stage)
    yield "cause", outcome.cause or ""
    if outcome.status is Status.FAILED and outcome.reason:
        yield "expected", f"`convert_xfail` allows only {outcome.reason}"
    if outcome.values:
        yield "input", outcome.values
    if frozen := outcome.frozen:
        yield "frozen", _frozen(frozen, result)
        if frozen.code:
            yield "", frozen.code
    for index, tensor in enumerate(outcome.other_weights):
        yield "" if index else "weights", f"the file has other values for {tensor}"
    if node := outcome.node:
        yield "first at", _node(node)
        if node.code and not (frozen and frozen.source == node.source):
            yield "", node.code
    if outcome.loss:
        yield "loss", f"on ordinary values, the worst row has {outcome.loss}"
    for index, layer in enumerate(outcome.layers):
        yield "" if index else "loses most", f"{_node(layer.node)}: {layer.snr:.1f} dB"
    if outcome.tokens and not outcome.tokens.same:
        yield "tokens", str(outcome.tokens)
    if outcome.pattern and outcome.by_values:
        yield "sizes", outcome.pattern
    elif outcome.pattern:
        yield "sizes", f"of those tried, these fail: {outcome.pattern}"
    if applied := [each for each in outcome.repairs if each not in registry.default_repairs()]:
        yield "applied", ", ".join(applied)
    yield from (("clue", clue) for clue in outcome.clues)
    yield from _cures(job, outcome, name)
    if outcome.reproducer:
        yield "reproducer", outcome.reproducer
    if job.cell.command:
        yield "replay", _replay(job, outcome)


def _node(node: Node) -> str:
    parts = [node.op and f"{node.op} {node.name}", node.module and f"module {node.module}"]
    return ", ".join(filter(None, [*parts, node.source]))


def _frozen(frozen: Frozen, result: Result) -> str:
    what = "a branch on " if frozen.branch else ""
    if frozen.dims:
        sizes = format_sizes({dim: result.example[dim] for dim in frozen.dims})
        what += f"{' and '.join(frozen.dims)} is fixed as it was in the export example ({sizes})"
    else:
        what += "a value of the export example is fixed in the graph"
    return f"{what}, at {frozen.source}" if frozen.source else what


def _cures(job: Job, outcome: Outcome, name: str) -> Iterator[tuple[str, str]]:
    if outcome.fixed_by:
        defaults = repair.select(None, job.target(name).repairs)
        needed = [r for r in (*outcome.repairs, *outcome.fixed_by) if r not in defaults]
        yield "repair", f"{_repairs(job, needed or outcome.fixed_by)} passes every input"
    if outcome.fixed_by_settings:
        settings = {name: outcome.fixed_by_settings}
        in_python = repr(settings).replace("'", '"')
        how = _worded(
            job, f"settings={in_python}", f"--settings={shlex.quote(json.dumps(settings))}"
        )
        yield "settings", f"{how} passes every input; deploy it that way too"
    if way := outcome.fixed_by_export:
        options = f"--convert-exporter={way['exporter']} --convert-opsets={way['opset']}"
        if job.module_arguments.opset_version or job.module_arguments.dynamo is not None:
            options = f"opset_version={way['opset']}, dynamo={way['exporter'] == 'dynamo'}"
        yield "export", f"with {options} the graph passes every input in ONNX Runtime"
    if criterion := outcome.fixed_by_compare:
        how = _worded(job, f"compare={criterion}", f"--compare={shlex.quote(criterion)}")
        yield "compare", f"{how} states that loss, with room for other seeds"
    if not (outcome.fixed_by or outcome.fixed_by_settings or outcome.fixed_by_export):
        yield "next", _advice(job, outcome, name)


def _advice(job: Job, outcome: Outcome, name: str) -> str:
    target, report = job.target(name), "report it upstream"
    if not job.kept:
        report += f" ({_option(job, 'keep')}=DIR writes a reproducer)"
    if outcome.flaky:
        return "run it again with the same seed: the fault may need the earlier inputs, or threads"
    if outcome.kind is ErrorKind.TIMED_OUT:
        return f"if the model is just slow, raise {_option(job, 'timeout')}; else {report}"
    if outcome.cuda_only and target.accelerator:
        libraries = target.accelerator.libraries
        return f"try another version of the runtime or of {libraries}, avoid that op, or {report}"
    if outcome.other_weights:
        return "load the checkpoint that the file was made from, or export this module again"
    if outcome.stage is Stage.EXPORT and outcome.node:
        return "write that line with other ops"
    if outcome.stage is Stage.EXPORT:
        return "change the model, or the arguments of the export, as the cause says"
    if outcome.frozen and outcome.frozen.branch:
        return "remove the branch by taking the general path always, or use torch.where"
    if outcome.frozen and outcome.frozen.converted:
        return "keep it a tensor: use x.shape[i] as it is, without int(), float(), len() or .item()"
    if outcome.frozen:
        return "PyTorch's export of that call fixes it: write it with other ops, or fix that size"
    if outcome.tool == Tool.EXPORTER:
        return "write that line another way, or leave out inputs that never occur"
    if outcome.tool == Tool.ONNXRUNTIME and target.kernels != Tool.ONNXRUNTIME:
        return "pass the PyTorch module as `reference`, which ONNX Runtime's fault cannot reach"
    if outcome.tool == Tool.ONNXRUNTIME and outcome.node and outcome.node.op in _INTEGER_PRODUCTS:
        return (
            "on an x86 CPU without VNNI, signed 8-bit weights can saturate: quantize with "
            "reduce_range=True, or with unsigned weights"
        )
    if outcome.tool == Tool.FLOAT16:
        return "keep that node in float32, up to where its values are small again"
    if outcome.tool in UPSTREAM and outcome.fixed_by_compare:
        return "paste that line if you accept the loss, or else keep those layers in float32"
    if outcome.tool == Tool.QUANTIZATION or outcome.layers:
        return "check the scales of the layers that lose the most, or keep them in float32"
    if outcome.tool in (Tool.TRANSFORM, Tool.SCRIPT):
        return "mend that step, or leave it out"
    if outcome.tool == Tool.ONNXSIM:
        return 'leave onnxsim out: repairs="auto" folds constants and keeps dynamic shapes'
    if outcome.tool and _is_the_users(job, name):
        return (
            "make it again from this very file, with its dynamic axes and full precision, or leave "
            "`artifacts` out to check a plain conversion"
        )
    if outcome.tool and outcome.tool in target.advice:
        return target.advice[outcome.tool]
    if target.repairs and outcome.tool == (target.converter_tool or target.tool or name):
        if len(job.repairs(target)) == len(target.repairs):
            return f"no repair fixes it: write that line with other ops, or {report}"
        # A repair may fix this node, and leave a later one failing.
        every = _repairs(job, "auto")
        return f"no set of repairs passes: run it with {every} to see what they leave failing"
    if outcome.tool is None and outcome.inconclusive:
        return (
            "if the model ranks values, return the indices too or break the ties; else give inputs "
            "on which it magnifies rounding less, or state an `atol`"
        )
    if outcome.tool is None:
        how = f"{_option(job, 'diagnosis')}=on"
        return f"{how} runs a diagnosis, which says where and why"
    return f"try another version of the runtime, or {report}"


def _is_the_users(job: Job, name: str) -> bool:
    """Whether the target ran a model from the user's own pipeline."""
    return isinstance(job.arguments, FileArguments) and name in job.arguments.artifacts


def _option(job: Job, name: str) -> str:
    return phrases.worded([phrases.option(name)], job.cell.front_end)


def _repairs(job: Job, names: Sequence[str] | str) -> str:
    """How to ask for these repairs."""
    listed = names if isinstance(names, str) else ",".join(names)
    return _worded(job, f"repairs={json.dumps(names)}", f"--repairs={listed}")


def _worded(job: Job, in_pytest: str, in_command: str) -> str:
    return phrases.worded([phrases.Phrase(in_pytest, in_command)], job.cell.front_end)


def _replay(job: Job, outcome: Outcome) -> str:
    generated = outcome.sizes is not None and outcome.sample is None and not outcome.flaky
    seed = outcome.seed if generated else job.config.seed
    words = [*job.cell.command, f"--convert-seed={seed}"]
    if generated and outcome.sizes:
        words.append(f"--convert-sizes={format_sizes(outcome.sizes, ',')}")
    if generated and outcome.draw:
        words.append(f"--convert-draw={outcome.draw}")
    return shlex.join(words)
