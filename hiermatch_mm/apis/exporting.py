"""A model as one ONNX file."""

import importlib.util
import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.apis.model_folder import ModelFolder, open_model
from hiermatch_mm.engine.saved_model import rebuild
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.outputs import Output


class _Exported(nn.Module):
    def __init__(self, model: HierMatch) -> None:
        super().__init__()
        self.preprocessor, self.classifier = model.data_preprocessor, model.classifier
        self.decoder = Decoder(model.hierarchy)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        log_probs = self.classifier(self.preprocessor.for_test(images))[-1]
        return (*self.decoder.answer(log_probs), log_probs.exp())


def export(model: str | Path, out: str | Path, *, overwrite: bool = False) -> float:
    """Write the file, after checking it in ONNX Runtime. Returns the largest difference in probability.

    The input `images` is uint8 `[n, channels, height, width]`. The outputs are `path` and
    `confidence` `[n, levels]`, and `probabilities` `[n, finest classes]`. It computes in float32.
    """
    missing = [name for name in ("onnx", "onnxscript", "onnxruntime") if not importlib.util.find_spec(name)]
    require(not missing, f"Export needs more packages: pip install {' '.join(missing)}")
    require(torch.__version__ >= "2.9", f"Export needs torch 2.9 or later, and this is {torch.__version__}.")
    import onnx
    import onnxruntime

    path, checkpoint = open_model(model)
    output = Output(Path(out), "export", ModelFolder(path.parent).read_with(path), overwrite).check()
    built = rebuild(checkpoint, path)
    built.classifier.amp = False
    module = _Exported(built).eval().requires_grad_(False)
    pixels = np.random.default_rng(0).integers(256, size=(3, *built.image_shape), dtype=np.uint8)

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                module,
                (torch.from_numpy(pixels[:2]),),
                input_names=["images"],
                output_names=["path", "confidence", "probabilities"],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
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
    tree = built.hierarchy.to_dict()
    about = {"levels": tree["levels"], "classes": tree["names"], "parents": tree["parents"]}
    onnx.helper.set_model_props(proto, {key: json.dumps(value, ensure_ascii=False) for key, value in about.items()})
    content = proto.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    (found,) = session.run(["probabilities"], {"images": pixels})
    difference = float(np.abs(found - module(torch.from_numpy(pixels))[-1].numpy()).max())
    require(difference < 1e-3, f"ONNX Runtime's probabilities differ by {difference:.2g}, so nothing was written.")
    output.write(content)
    return difference
