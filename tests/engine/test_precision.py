import numpy as np
import pytest
import torch

from hiermatch_mm import Predictor
from hiermatch_mm.config import load_config
from hiermatch_mm.engine import HierMatchRunner, precision
from tests.support.photos import write_animals
from tests.support.runs import toy_config

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="`cpu` applies only without a GPU")


@pytest.mark.parametrize(
    ("settings", "native", "expected"),
    [
        ({"cpu.amp": True}, True, {(True, torch.bfloat16), (False, torch.float32)}),
        ({"cpu.amp": True}, False, {(True, torch.float32), (False, torch.float32)}),
        ({"gpu.amp": True}, True, {(True, torch.float32), (False, torch.float32)}),
        ({"model.amp": True}, True, {(True, torch.bfloat16), (False, torch.bfloat16)}),
        ({"model.amp": True}, False, {(True, torch.float32), (False, torch.float32)}),
    ],
)
def test_validation_has_the_precision_of_the_saved_model(monkeypatch, settings, native, expected):
    monkeypatch.setattr(precision, "has_bfloat16", lambda device_type: native)
    monkeypatch.setattr("hiermatch_mm.models.classifier.has_bfloat16", lambda device_type: native)
    runner, seen = HierMatchRunner(toy_config({"work_dir": "run", "train_cfg.max_iters": 1, **settings})), set()

    def watch(model):
        model.classifier.backbone[0].register_forward_hook(lambda layer, _, out: seen.add((layer.training, out.dtype)))

    watch(runner.module)
    runner.train()
    saved = Predictor("run")
    watch(saved.network.encoders[0].model)
    saved.embedder.embed([np.zeros((8, 8), dtype=np.uint8)])
    assert seen == expected


@pytest.mark.parametrize(("size", "amp"), [(16, False), (32, True)])
def test_a_network_that_strides_over_one_pixel_trains_in_float32(tmp_path, monkeypatch, size, amp):
    monkeypatch.setattr(precision, "has_bfloat16", lambda device_type: True)
    write_animals(tmp_path, per_class=4)
    options = {"dataset.labels": "labels.csv", "dataset.image_size": size, "work_dir": "run", "device": "cpu"}
    cfg = load_config("configs/recipes/finetune.py", options | {"model.backbone.name": "test_resnet"})
    assert HierMatchRunner(cfg).module.classifier.amp_in_training == amp
