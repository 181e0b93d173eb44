"""Lengths beside a model on a GPU. A stand-in device keeps torch's rules on where tensors meet."""

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode

from models_zoo import bilstm
from pytest_convert import Input, Status
from pytest_convert.core.errors import UsageError
from pytest_convert.reference.modes import tensors_in
from tests.lengths import DECLARED, SEARCH, Both, Masks, Packs

GPU = torch.device("xla", 0)  # Naming CUDA would make torch start it.
AXES = {"x": {0: "batch", 1: "seq"}, "lengths": {0: "batch"}}


class FakeGpu(TorchFunctionMode):
    """All tensors are on the CPU, and those whose storage is marked say that they are not."""

    def __init__(self):
        super().__init__()
        self._marked = set()

    def put(self, value):
        tensors = list(value.parameters()) if isinstance(value, torch.nn.Module) else value
        self._marked.update(StorageWeakRef(t.untyped_storage()) for t in tensors_in(tensors))
        return value

    def holds(self, tensor):
        return StorageWeakRef(tensor.untyped_storage()) in self._marked

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if func == torch.Tensor.device.__get__ and self.holds(args[0]):
            return GPU
        if kwargs.get("device") == GPU:
            return self.put(func(*args, **{**kwargs, "device": "cpu"}))
        if name == "to" and any(isinstance(a, torch.device) and a == GPU for a in args):
            return self.put(args[0].clone())
        if name == "cpu":
            return args[0].clone()
        operands = tensors_in((args, kwargs))
        if name == "_pack_padded_sequence":
            if self.holds(args[1]):
                raise RuntimeError(
                    "'lengths' argument should be a 1D CPU int64 tensor, "
                    f"but got 1D {GPU} Long tensor"
                )
            data, batch_sizes = func(*args, **kwargs)
            return self.put(data), batch_sizes
        places = {self.holds(tensor) for tensor in operands if tensor.ndim}
        if len(places) > 1 and name.strip("_") in ("lt", "mul", "add", "linear", "embedding"):
            raise RuntimeError(
                "Expected all tensors to be on the same device, "
                f"but found at least two devices, {GPU} and cpu!"
            )
        result = func(*args, **kwargs)
        return self.put(result) if True in places else result


@pytest.fixture
def gpu(warm_exporter):
    with FakeGpu() as mode:
        yield mode


def example():
    return {"x": torch.randn(3, 5, 4), "lengths": torch.tensor([5, 3, 2])}


@pytest.mark.parametrize(("model", "on_gpu"), [(Packs, True), (Masks, False)])
def test_the_stand_in_refuses_lengths_in_the_wrong_place(gpu, model, on_gpu):
    x, lengths = example().values()
    with pytest.raises(RuntimeError, match=str(GPU)):
        gpu.put(model())(gpu.put(x), gpu.put(lengths) if on_gpu else lengths)


@pytest.mark.parametrize("model", [Packs, Masks])
def test_declared_lengths(gpu, ort, model):
    assert ort(gpu.put(model()), **DECLARED).status is Status.PASSED


def test_lengths_of_both_kinds_in_one_model(gpu, ort):
    inputs = {**DECLARED["inputs"], "kept": Input.lengths("batch", "seq")}
    assert ort(gpu.put(Both()), inputs=inputs, **SEARCH).status is Status.PASSED


def test_the_zoos_lengths(gpu, ort):
    outcome = ort(gpu.put(bilstm.Tagger()), **{**bilstm.BILSTM.arguments, **SEARCH})
    assert outcome.status is Status.PASSED


@pytest.mark.parametrize("model", [Masks, Packs])
def test_inferred_lengths_in_samples(gpu, ort, model):
    inputs = {"x": ("batch", "seq", 4), "lengths": Input(("batch",), "int64")}
    outcome = ort(gpu.put(model()), inputs=inputs, samples=[example()], **SEARCH)
    assert outcome.status is Status.PASSED


@pytest.mark.parametrize("model", [Masks, Packs])
def test_lengths_in_args(gpu, ort, model):
    x, lengths = example().values()
    args = (gpu.put(x), gpu.put(lengths) if model is Masks else lengths)
    outcome = ort(gpu.put(model()), args=args, input_names=list(AXES), dynamic_axes=AXES, **SEARCH)
    assert outcome.status is Status.PASSED


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [Masks, Packs])
def test_lengths_of_a_file_with_a_module_as_reference(ort, model, tmp_path):
    module, path = model().eval(), tmp_path / "model.onnx"
    options = {"input_names": list(AXES), "dynamic_axes": AXES, "dynamo": False}
    torch.onnx.export(module, tuple(example().values()), path, opset_version=13, **options)
    with FakeGpu() as gpu:
        assert ort(path, reference=gpu.put(module), **SEARCH).status is Status.PASSED


def test_an_input_that_is_wrong_anywhere_is_refused_for_its_own_fault(gpu, ort):
    inputs = {**DECLARED["inputs"], "lengths": Input(("batch",), "int64", low=0, high=0)}
    with pytest.raises(UsageError, match="has to be greater than 0"):
        ort(gpu.put(Packs()), inputs=inputs, **SEARCH)
