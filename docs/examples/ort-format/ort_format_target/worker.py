"""This runs in workers. It needs no pytest-convert, so a reproducer can run its copy anywhere."""

import onnxruntime as ort

CPU = ["CPUExecutionProvider"]


def convert(path, folder, ranges, device, settings):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = f"{folder}/model.ort"
    options.add_session_config_entry("session.save_model_format", "ORT")
    ort.InferenceSession(path, options, CPU)
    return "model.ort"


class Model:
    def __init__(self, path, device, settings):
        options = ort.SessionOptions()
        options.intra_op_num_threads = settings.get("threads", 0)
        self.session = ort.InferenceSession(path, options, CPU)
        self.inputs = [value.name for value in self.session.get_inputs()]

    def run(self, feeds):
        return self.session.run(None, feeds)
