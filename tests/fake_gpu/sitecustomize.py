"""A stand-in GPU for ONNX Runtime and Paddle, in any Python that has this folder on its path.

The real CPU builds do the work, and write the real profiles, hook calls and logs. This changes only
what a GPU would: the device that those name, and the ways in which CUDA fails to start. The file
that FAKE_GPU names says how the GPU behaves:

- `no_kernel`: the ops that fall back to the CPU, or "all".
- `wrong`: its outputs are off by one. `refuses`: it cannot load any model.
- `missing`: a library that does not load. `no_driver`: CUDA's first call fails.
- `no_tensorrt`: TensorRT's library does not load. `not_compiled`: the ops that it leaves to the
  next provider, or "all". `no_assignment`: nothing tells what it compiled, as before version 1.24.
- `no_backward`: a backward pass gives no gradients.

Each session that starts adds a line to the file beside it.
"""

import importlib.machinery
import json
import os
import re
import sys
import tempfile
import types
from pathlib import Path

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
# As onnxruntime-gpu 1.32.0 prints it.
NOT_LOADED = (
    "\x1b[1;31m2027-01-04 18:54:39.815247174 [E:onnxruntime:Default, provider_bridge_ort.cc:2436 "
    "operator()] /onnxruntime_src/onnxruntime/core/session/provider_bridge_ort.cc:2059 "
    "onnxruntime::Provider& onnxruntime::ProviderLibrary::Get() [ONNXRuntimeError] : 1 : FAIL : "
    "Failed to load library /site/onnxruntime/capi/libonnxruntime_providers_cuda.so with error: "
    "{}: cannot open shared object file: No such file or directory\n\x1b[m\n"
    "\x1b[0;93m2027-01-04 18:54:39.815619539 [W:onnxruntime:Default, onnxruntime_pybind_state.cc:"
    "1241 CreateExecutionProviderFactoryInstance] Failed to create CUDAExecutionProvider. "
    "Require cuDNN 9.* and CUDA 13.*.\x1b[m"
)
NO_DRIVER = (
    "/onnxruntime_src/onnxruntime/core/providers/cuda/cuda_call.cc:129 CudaCall(...) CUDA failure "
    "35: CUDA driver version is insufficient for CUDA runtime version ; GPU=-1 ; expr=cudaSetDevice"
)


def gpu():
    return json.loads(Path(os.environ["FAKE_GPU"]).read_text())


def has_kernel(op):
    lacking = gpu().get("no_kernel", [])
    return lacking != "all" and op not in lacking


def compiles(op):
    left = gpu().get("not_compiled", [])
    return left != "all" and op not in left


def as_one_subgraph(kernels):
    """The event that stands for these in the profile of a provider that compiles."""
    op = f"TRTKernel_graph_main_graph_{os.getpid()}_0"
    told = {"op_name": op, "provider": TENSORRT}
    told["input_type_shape"] = kernels[0]["args"]["input_type_shape"]
    told["output_type_shape"] = kernels[-1]["args"]["output_type_shape"]
    return {"cat": "Node", "name": f"{TENSORRT}_{op}_0_kernel_time", "args": told}


def record(**session):
    session["tf32"] = os.environ.get("NVIDIA_TF32_OVERRIDE")
    with Path(os.environ["FAKE_GPU"]).with_suffix(".log").open("a") as log:
        print(json.dumps(session), file=log)


def patch_onnxruntime(ort):
    preloaded = []

    class Session(ort.InferenceSession):
        """The real constructor stays, with its retry on the CPU."""

        on_gpu = False
        started = (CPU,)
        compiled = ()

        def _create_inference_session(self, providers, *args):
            threads = self._sess_options.intra_op_num_threads if self._sess_options else 0
            record(providers=providers, threads=threads)
            self._fallback_providers = [CPU]
            if providers[0] != CPU:
                missing = gpu().get("missing", None if preloaded else "libcublasLt.so.13")
                if missing:
                    print(NOT_LOADED.format(missing), file=sys.stderr)
                elif gpu().get("no_driver"):
                    raise RuntimeError(NO_DRIVER)
                elif gpu().get("refuses"):
                    raise ort.capi.onnxruntime_pybind11_state.Fail("cuDNN does not support it")
                names = [each if isinstance(each, str) else each[0] for each in providers]
                if TENSORRT in names and gpu().get("no_tensorrt"):
                    print(NOT_LOADED.format("libnvinfer.so.10"), file=sys.stderr)
                    names.remove(TENSORRT)
                self.on_gpu = not missing
                if self.on_gpu:
                    self.started = tuple(dict.fromkeys([*names, CPU]))
            super()._create_inference_session([CPU], *args)

        def get_providers(self):
            return list(self.started)

        def get_provider_graph_assignment_info(self):
            nodes = [
                types.SimpleNamespace(
                    name=event["name"].removesuffix("_kernel_time"),
                    op_type=event["args"]["op_name"],
                )
                for event in self.compiled
            ]
            subgraph = types.SimpleNamespace(ep_name=TENSORRT, get_nodes=lambda: nodes)
            return [] if gpu().get("no_assignment") else [subgraph]

        def run(self, *args):
            outputs = super().run(*args)
            return [out + 1 for out in outputs] if self.on_gpu and gpu().get("wrong") else outputs

        def end_profiling(self):
            path = Path(super().end_profiling())
            events = json.loads(path.read_text())
            if self.started[0] == TENSORRT:
                kernels = [event for event in events if event["name"].endswith("_kernel_time")]
                self.compiled = [event for event in kernels if compiles(event["args"]["op_name"])]
                events = [event for event in events if event not in self.compiled]
            for told in (event["args"] for event in events if "provider" in event["args"]):
                shapes = [s for tensor in told["input_type_shape"] for s in tensor.values()]
                of_sizes = all(len(shape) <= 1 for shape in shapes) and told["op_name"] != "Tanh"
                if CUDA in self.started and has_kernel(told["op_name"]) and not of_sizes:
                    told["provider"] = CUDA
            if self.compiled:
                events.append(as_one_subgraph(self.compiled))
            path.write_text(json.dumps(events))
            return str(path)

    ort.InferenceSession = Session
    ort.get_available_providers = lambda: [TENSORRT, CUDA, CPU]
    ort.preload_dlls = lambda: preloaded.append(True)


def patch_paddle(paddle):
    paddle.is_compiled_with_cuda = lambda: True
    paddle.device.cuda.device_count = lambda: int(not gpu().get("no_driver"))
    paddle.CUDAPlace = lambda _: paddle.CPUPlace()
    _patch_predictor(paddle)
    _patch_dynamic_graph(paddle)


def _patch_predictor(paddle):
    create = paddle.inference.create_predictor

    class Config(paddle.inference.Config):
        on_gpu = False

        def enable_use_gpu(self, *_):
            self.on_gpu = True
            self.disable_mkldnn()

    class Predictor:
        def __init__(self, config):
            record(on_gpu=config.on_gpu, threads=config.cpu_math_library_num_threads())
            if config.on_gpu and gpu().get("refuses"):
                raise RuntimeError("cuDNN does not support it")
            self._on_gpu, self._real = config.on_gpu, create(config)

        def __getattr__(self, name):
            return getattr(self._real, name)

        def get_output_handle(self, name):
            handle = self._real.get_output_handle(name)
            if self._on_gpu and gpu().get("wrong"):
                return types.SimpleNamespace(copy_to_cpu=lambda: handle.copy_to_cpu() + 1)
            return handle

        def register_output_hook(self, hook):
            def placed(op, name, tensor):
                of_sizes = "int" in str(tensor.dtype) and len(tensor.shape) <= 1
                plain = re.fullmatch(r"(?:\w+\.)?(\w+?)_?(?::\d+)?", op)[1]
                on_gpu = self._on_gpu and has_kernel(plain) and not of_sizes
                place = types.SimpleNamespace(is_gpu_place=lambda: on_gpu)
                seen = types.SimpleNamespace(place=place, dtype=tensor.dtype, shape=tensor.shape)
                hook(op, name, seen)

            self._real.register_output_hook(placed)

    paddle.inference.Config, paddle.inference.create_predictor = Config, Predictor


def _patch_dynamic_graph(paddle):
    call = paddle.nn.Layer.__call__

    def on_gpu(line):
        if line["dtype"].startswith("int"):
            return line[0]
        text = line[0].replace("[CPU", "[GPU")
        if not has_kernel(line["op"]):
            text += (
                f"\nI0104 18:55:44.4 1 kernel_factory.cc:353] missing GPU kernel: {line['op']}, "
                f"expected_kernel_key:(GPU, NCHW, {line['dtype']}), fallbacking to CPU one!"
            )
        return text

    def logging_the_gpu(layer, *args, **kwargs):
        with tempfile.TemporaryFile("w+") as log:
            stderr = os.dup(2)
            os.dup2(log.fileno(), 2)
            try:
                return call(layer, *args, **kwargs)
            finally:
                os.dup2(stderr, 2)
                os.close(stderr)
                log.seek(0)
                key = r"(?P<op>\w+) API kernel key: \[CPU, .*, (?P<dtype>\w+)\]"
                os.write(2, re.sub(key, on_gpu, log.read()).encode())

    def set_device(device):
        if device == "gpu":
            paddle.nn.Layer.__call__ = logging_the_gpu
            if gpu().get("no_backward"):
                paddle.autograd.backward = lambda _: None

    paddle.set_device = set_device


class AfterImport:
    patches = {"onnxruntime": patch_onnxruntime, "paddle": patch_paddle}

    def find_spec(self, name, path=None, target=None):
        if name not in self.patches or os.environ.get("CUDA_VISIBLE_DEVICES") == "":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name)
        execute = spec.loader.exec_module

        def exec_module(module):
            execute(module)
            self.patches[name](module)

        spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, AfterImport())
