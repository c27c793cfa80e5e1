"""What makes a step fast on a GPU, checked on the CPU."""

import pytest
import torch
from mmengine.hooks import Hook
from torch.overrides import TorchFunctionMode

from hiermatch_mm.datasets.loading import load_data
from hiermatch_mm.engine import HierMatchRunner
from hiermatch_mm.engine.gpu import ResidentImages, apply_gpu_settings
from hiermatch_mm.models import Classifier
from tests.support.parts import tree
from tests.support.runs import assert_same_state, toy_config

READS = {
    "item",
    "tolist",
    "numpy",
    "cpu",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "nonzero",
    "masked_select",
    "unique",
}


class Reads(TorchFunctionMode, Hook):
    """Notes each call that needs a tensor's values on the host, by step."""

    def __init__(self):
        super().__init__()
        self.step, self.steps_with_reads = 0, set()

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.step = runner.iter + 1

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        indices = (
            (args[1] if isinstance(args[1], tuple) else args[1:2]) if name in ("__getitem__", "__setitem__") else ()
        )
        if name in READS or any(getattr(index, "dtype", None) == torch.bool for index in indices):
            self.steps_with_reads.add(self.step)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    "algorithm",
    [
        dict(type="MixMatch"),
        *(dict(type=f"{name}Match", restrict=True, align=True) for name in ("Fix", "Free", "Soft")),
    ],
    ids=lambda part: part["type"],
)
def test_only_steps_that_log_read_a_value_back(algorithm):
    options = {"model.algorithm": algorithm, "model.head.type": "MarginalHead", "work_dir": "run", "val_cfg": None}
    options |= {
        "train_cfg.max_iters": 100,
        "default_hooks.logger.interval": 20,
        "default_hooks.checkpoint.interval": -1,
    }
    runner, reads = HierMatchRunner(toy_config(options)), Reads()
    runner.register_hook(reads, "HIGHEST")
    with reads:
        runner.train()
    # Pseudo-labels are recorded 25 times in a run.
    assert {1, 20} <= reads.steps_with_reads <= {0, 1, *range(4, 101, 4)}


@pytest.mark.extra
@pytest.mark.parametrize("amp", [False, True])
@pytest.mark.parametrize("head", ["SplitHead", "MarginalHead"])
def test_the_network_compiles_without_a_graph_break(head, amp):
    torch.compiler.reset()
    network = Classifier(dict(type="WideResNet", depth=10, width=1), dict(type=head), tree(2, 3), (3, 8, 8), amp=amp)
    inputs = torch.randn(4, 3, 8, 8)
    expected = network(inputs)
    network.compile(fullgraph=True, backend="aot_eager")
    found = network(inputs)
    found[0].sum().backward()
    torch.testing.assert_close(found, expected, atol=0.05 if amp else 1e-5, rtol=0)


@pytest.mark.extra
def test_resident_images_and_a_compiled_network_change_nothing(run):
    run("plain", {"gpu": dict(compile=False, resident=False)}, validate=False)
    cfg = toy_config(
        {"work_dir": "resident", "gpu": dict(resident=True, compile=True), "compile": dict(backend="eager")}
    )
    data = apply_gpu_settings(cfg, load_data(cfg)[0], "cpu")
    assert isinstance(data.train.images, ResidentImages)
    HierMatchRunner(cfg, data).train()
    assert_same_state("plain/iter_12.pth", "resident/iter_12.pth", atol=1e-5, rtol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_every_gpu_setting_on_a_gpu(run):
    settings = dict(amp=True, compile=True, resident=True, cudnn_benchmark=True)
    assert (
        run(options={"device": "cuda", "gpu": settings, "train_cfg.max_iters": 80, "train_cfg.val_interval": 40})[
            "test"
        ]["top1"]
        > 85
    )
