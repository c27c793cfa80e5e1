"""A model as one ONNX file."""

import importlib.util
import json
import logging
import math
import os
import warnings
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from hiermatch_mm.apis.model import Model, ModelOrPath, path_of
from hiermatch_mm.artifacts.model_folder import ModelFolder
from hiermatch_mm.augment.per_image import PerImage
from hiermatch_mm.encoders.encoder import TrainedEncoder
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.estimators.answers import Thresholds, novelty
from hiermatch_mm.outputs import Output

_MAX_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph


class _Exported(nn.Module):
    """Takes one input for each way in which its encoders frame an image."""

    def __init__(self, model: Model, thresholds: Thresholds) -> None:
        super().__init__()
        self.network, self.reader = model.network, model.reader
        self.thresholds, self.familiar = thresholds, model.calibrator.familiar
        self.framings = list(dict.fromkeys(encoder.framing for encoder in model.network.encoders))

    def forward(self, images: list[Tensor]) -> tuple[Tensor, ...]:
        parts = [encoder(images[self.framings.index(encoder.framing)]) for encoder in self.network.encoders]
        features = torch.cat(parts, dim=1)
        log_probs = self.network.head(features)
        reading = self.reader(features, log_probs)
        answers = self.thresholds.depths(reading), novelty(reading.similarity, self.familiar)
        return reading.paths, reading.confidence, log_probs.exp(), *answers


def export(
    model: ModelOrPath, out: str | Path, *, accuracy: float = 0.9, closed_set: bool = False, overwrite: bool = False
) -> float:
    """Write the file, after checking it in ONNX Runtime. Returns the largest difference that it showed.

    The input `images` is uint8 `[n, channels, height, width]`, and encoders that frame an image in other
    ways add `images_2` and so on. The outputs are `path` and `confidence` `[n, levels]`, `probabilities`
    `[n, finest classes]`, and `answer_depth` and `novelty` `[n]`, as `predict` gives them for `accuracy` and
    `closed_set`. It computes in float32.
    """
    missing = [name for name in ("onnx", "onnxscript", "onnxruntime") if not importlib.util.find_spec(name)]
    require(not missing, f"Export needs more packages: pip install {' '.join(missing)}")
    require(torch.__version__ >= "2.9", f"Export needs torch 2.9 or later, and this is {torch.__version__}.")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, and this is read on import
    import onnx
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # the switch on Windows

    model = Model(path_of(model), "cpu")  # a copy of its own, which is changed below
    path, built = model.path, model.network
    output = Output(Path(out), "export", ModelFolder(path.parent).read_with(path), overwrite).check()
    thresholds = model.thresholds(accuracy, closed_set)
    for trained in (encoder.model for encoder in built.encoders if isinstance(encoder, TrainedEncoder)):
        trained.classifier.amp = False
        per_image = any(isinstance(part, PerImage) for part in trained.data_preprocessor.pipelines["test"])
        require(not per_image, f"{path} has per-image test transforms of another library, which cannot be exported.")
    size = sum(value.nbytes for value in chain(built.parameters(), built.buffers()))
    require(size < _MAX_BYTES, f"The weights of {path} take {size / 2**30:.1f} GB, and an ONNX file holds 2 GB.")
    module, rng = _Exported(model, thresholds).eval().requires_grad_(False), np.random.default_rng(0)
    framings = {f"images_{at}" if at > 1 else "images": framing for at, framing in enumerate(module.framings, start=1)}
    pixels = {name: rng.integers(256, size=(3, *framing.shape), dtype=np.uint8) for name, framing in framings.items()}
    inputs, batch = list(map(torch.from_numpy, pixels.values())), torch.export.Dim("batch")

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                module,
                ([images[:2] for images in inputs],),
                input_names=list(framings),
                output_names=["path", "confidence", "probabilities", "answer_depth", "novelty"],
                dynamic_shapes=([{0: batch}] * len(inputs),),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise HierMatchError(f"The backbone of {path} cannot be exported: {cause}") from error
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:  # they hold stack traces, with paths of this machine
        node.ClearField("metadata_props")
    tree = model.hierarchy.to_dict()
    about = {"levels": tree["levels"], "classes": tree["names"], "parents": tree["parents"]}
    about["inputs"] = {name: asdict(framing) for name, framing in framings.items()}
    about["accuracy"] = accuracy
    about["thresholds"] = {name: value if math.isfinite(value) else None for name, value in asdict(thresholds).items()}
    onnx.helper.set_model_props(proto, {key: json.dumps(value, ensure_ascii=False) for key, value in about.items()})
    content = proto.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    pairs = zip(session.run(["probabilities", "novelty"], pixels), module(inputs)[2::2], strict=True)
    difference = max(float(np.abs(np.nan_to_num(found) - ours.nan_to_num().numpy()).max()) for found, ours in pairs)
    require(difference < 1e-3, f"ONNX Runtime's results differ by {difference:.2g}, so nothing was written.")
    output.write(content)
    return difference
