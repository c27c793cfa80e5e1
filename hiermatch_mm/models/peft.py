"""Ways to train only a small part of a pretrained backbone, which `model.peft` names.

Each is built with the `backbone`, which it changes in place, and an `example` of its input.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hiermatch_mm.errors import did_you_mean, require
from hiermatch_mm.registry import MODELS


class _Adapter(nn.Module):
    """A forward hook that adds a low-rank term to a linear layer's output. The term starts at zero."""

    def __init__(self, layer: nn.Linear, rank: int, scale: float) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(layer.in_features, rank, False), nn.Linear(rank, layer.out_features, False)
        nn.init.zeros_(self.up.weight)
        self.scale = scale

    def forward(self, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output + self.scale * self.up(self.down(inputs[0]))


@MODELS.register_module()
class LoRA(nn.Module):
    """Freezes the backbone, and trains `W + alpha / rank * B @ A` in some of its linear layers (Hu et al., 2022).

    The backbone's weights keep their names, so any file of them still loads.

    Args:
        rank: Of each layer's change.
        alpha: By default the rank, which leaves the change unscaled.
        targets: The last parts of the layers' names. The default suits the vision transformers of timm and mmpretrain.
    """

    def __init__(
        self,
        backbone: nn.Module,
        example: Tensor,
        rank: int = 8,
        alpha: float | None = None,
        targets: Sequence[str] = ("qkv", "proj"),
    ) -> None:
        super().__init__()
        require(rank > 0 and targets, "LoRA needs a rank of at least 1, and some targets.")
        backbone.requires_grad_(False)
        called = _linear_layers_called(backbone, example)
        names = sorted({name.rpartition(".")[2] for name in called})
        for target in targets:
            require(
                target in names,
                f"model.peft.targets: the backbone calls no linear layer named '{target}'. "
                + (did_you_mean(target, names) or f"It calls {', '.join(names) or 'none at all'}."),
            )
        self.adapters = nn.ModuleList()
        for name, layer in called.items():
            if name.rpartition(".")[2] in targets:
                self.adapters.append(_Adapter(layer, rank, (rank if alpha is None else alpha) / rank))
                layer.register_forward_hook(self.adapters[-1])


@torch.no_grad()
def _linear_layers_called(backbone: nn.Module, example: Tensor) -> dict[str, nn.Linear]:
    """Some attention blocks use a layer's weight without calling the layer, and would pass over its adapter."""
    layers = {name: layer for name, layer in backbone.named_modules() if isinstance(layer, nn.Linear)}
    called: set[nn.Module] = set()
    hooks = [layer.register_forward_pre_hook(lambda layer, _: called.add(layer)) for layer in layers.values()]
    backbone.eval()
    backbone(example)
    backbone.train()
    for hook in hooks:
        hook.remove()
    return {name: layer for name, layer in layers.items() if layer in called}


@MODELS.register_module()
class LastBlocks(nn.Module):
    """Freezes all of the backbone but its last blocks, and whatever follows them.

    Args:
        count: With 0, only the head is trained.
    """

    def __init__(self, backbone: Any, example: Tensor, count: int = 1) -> None:
        super().__init__()
        require(count >= 0, f"LastBlocks' count cannot be negative, got {count}.")
        require(
            hasattr(backbone, "get_layer_depth"), "LastBlocks needs a backbone with get_layer_depth, as timm's have."
        )
        for name, parameter in backbone.named_parameters():
            layer, layers = backbone.get_layer_depth(name)  # the last layer is the head's
            parameter.requires_grad_(parameter.requires_grad and count > 0 and layer >= layers - 1 - count)
