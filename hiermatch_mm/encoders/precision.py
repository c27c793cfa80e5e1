"""Runs an encoder in 16 bits where that is faster, and only if its features stay the same."""

import copy
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from hiermatch_mm.devices import has_bfloat16, is_out_of_memory

_COSINE, _CHECKED = 0.9993, 2  # stricter than the 0.999 that is promised, since only a few images are compared
_EXACT_LAYERS = 3


def fast_type(device: torch.device) -> torch.dtype | None:
    """On a GPU float16 is as quick as bfloat16, and has three more bits. Emulated types are slower than float32."""
    if device.type == "cpu":
        return torch.bfloat16 if has_bfloat16("cpu") else None
    return torch.float16 if device.type in ("cuda", "mps") else None


class CheckedPrecision:
    """Calls an encoder in `dtype`. Its first images go through float32 as well, which stays if they differ."""

    def __init__(self, encoder: Any, dtype: torch.dtype | None) -> None:
        self.encoder, self.dtype, self._is_checked = encoder, dtype, False

    @torch.inference_mode()
    def __call__(self, images: Tensor) -> Tensor:
        if self.dtype is None:
            return self.encoder(images)
        try:
            features = self._in_16_bits(images)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            self.dtype = None  # the device lacks an operation in this type
            return self(images)
        if not self._is_checked:
            self._is_checked = True
            views = (
                part.split(self.encoder.views, 1) for part in (features[:_CHECKED], self.encoder(images[:_CHECKED]))
            )
            if not torch.cat(list(map(torch.cosine_similarity, *views))).min() >= _COSINE:
                self.dtype = None
                return self(images)
        return features if features.isfinite().all() else self.encoder(images)

    def _in_16_bits(self, images: Tensor) -> Tensor:
        on_cpu, features = images.device.type == "cpu", []
        # A few images at a time keep the activations in the processor's cache.
        for part in images.split(max(4, self.encoder.views[0] // 96)) if on_cpu else [images]:
            with torch.autocast(images.device.type, self.dtype), _OnProcessor() if on_cpu else nullcontext():
                features.append(self._cast(part))
        return torch.cat(features)

    @cached_property
    def _cast(self) -> nn.Module:
        """A copy whose matrices are cast once, where autocast would cast them at every call."""
        layers = [layer for layer in self.encoder.modules() if type(layer) is nn.Linear]
        cast = {id(layer.weight): nn.Parameter(layer.weight.to(self.dtype), False) for layer in layers}
        return copy.deepcopy(self.encoder, {id(weight): weight for weight in self.encoder.parameters()} | cast)


class _OnProcessor(TorchFunctionMode):
    """For one forward pass in bfloat16: quicker attention than PyTorch's, and float32 where rounding hurts most.

    That is the convolution of the pixels, and the first attention layers, whose logits are large.
    """

    def __init__(self) -> None:
        super().__init__()
        self._layers = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is torch.conv2d and args[0].shape[1] <= 3:
            with torch.autocast("cpu", enabled=False):
                return function(*args, **kwargs)
        is_plain = len(args) == 3 and all(
            value is None or (not isinstance(value, Tensor) and not value) for value in kwargs.values()
        )
        if function is not F.scaled_dot_product_attention or not is_plain:
            return function(*args, **kwargs)
        self._layers += 1
        query, key, value = args
        if self._layers <= _EXACT_LAYERS:
            with torch.autocast("cpu", enabled=False):
                return function(query.float(), key.float(), value.float())
        key = key - key.mean(dim=-2, keepdim=True)  # the softmax is the same, and smaller logits round better
        return (query * query.shape[-1] ** -0.5 @ key.mT).softmax(dim=-1) @ value
