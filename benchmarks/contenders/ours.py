"""Our whole step through the Runner, and our network passes alone."""

import tempfile
from typing import Any

import torch
from mmengine.config import Config
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from contenders.turns import Serve
from hiermatch_mm.engine import HierMatchRunner, StepLoop
from hiermatch_mm.registry import LOOPS


def _runner(cfg: dict[str, Any], folder: str) -> HierMatchRunner:
    quiet = {"work_dir": folder, "val_cfg": None, "test_cfg": None, "log_level": "ERROR"}
    return HierMatchRunner(Config(cfg | quiet))


def whole_step(cfg: dict[str, Any], serve: Serve) -> None:
    """Everything that the loop does for a step: data, views, passes, optimizer, EMA, hooks and logging."""

    @LOOPS.register_module()
    class ServedLoop(StepLoop):
        def _step(self, batches: Any) -> None:
            serve(lambda: StepLoop._step(self, batches))
            self.stop_training = True

    cfg["train_cfg"] |= {"type": "ServedLoop", "max_iters": 10**6}
    cfg["default_hooks"] |= {"checkpoint": None, "cpu_advice": None}
    with tempfile.TemporaryDirectory() as folder:
        _runner(cfg, folder).train()


def _passes(cfg: dict[str, Any]) -> tuple[torch.nn.Module, list[tuple[Tensor, bool]]]:
    """Return the network, and the inputs that one real step gives it, with and without gradient."""
    with tempfile.TemporaryDirectory() as folder:
        runner = _runner(cfg, folder)
    model, passes = runner.module, []

    def record(inputs: Tensor) -> list[Tensor]:
        passes.append((inputs, torch.is_grad_enabled()))
        return [inputs.new_zeros(len(inputs), classes) for classes in model.hierarchy.sizes]

    batch = runner.data.train[runner.train_dataloader.sampler.plan(0)]
    model.algorithm(record, model.data_preprocessor(batch, True)["inputs"])
    return model.classifier, passes


def _run(network: torch.nn.Module, passes: list[tuple[Tensor, bool]]) -> None:
    for inputs, with_gradient in passes:
        with torch.set_grad_enabled(with_gradient):
            levels = network(inputs)
        if with_gradient:
            torch.stack([level[:, 0].mean() for level in levels]).sum().backward()
    network.zero_grad()


def network_only(cfg: dict[str, Any], serve: Serve) -> None:
    network, passes = _passes(cfg)
    serve(lambda: _run(network, passes))


def operations(cfg: dict[str, Any]) -> float:
    """Count the floating-point operations in a step's convolutions and matrix products."""
    network, passes = _passes(cfg | {"gpu": None, "compile": False})
    total = 0.0
    for inputs, with_gradient in passes:
        with FlopCounterMode(display=False) as counter:
            _run(network, [(inputs[:2], with_gradient)])
        total += counter.get_total_flops() * len(inputs) / 2
    return total


SIDE = 8192 if torch.cuda.is_available() else 2048


def matrix_product(as_convolution: bool, dtype: torch.dtype, serve: Serve) -> None:
    """One product of two square matrices, or the same as a 1 x 1 convolution, which another library runs."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    left, right = torch.randn(2, SIDE, SIDE, device=device, dtype=dtype)
    images = left.view(16, 16, -1, SIDE).permute(0, 3, 1, 2)
    serve(lambda: torch.conv2d(images, right[..., None, None]) if as_convolution else left @ right)
