"""A GPU that is not there. Its tensors are real CPU tensors whose storage is marked, and mixing the kinds is a fault.

This says nothing of kernels, autocast, compiling or NCCL.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

HOST, CARD, EITHER = "host", "card", "either"  # PyTorch's own temporaries would be made wherever they are needed
_MAY_MIX = ("copy_", "_foreach_copy_", "_has_compatible_shallow_copy_type", "set_")
_MAY_INDEX_FROM_HOST = ("index", "index_put", "index_put_", "_index_put_impl_")


class DeviceFault(BaseException):
    """No `except Exception` in the code under test can hide it."""


def _tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _place(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "place", HOST)


def _put(values, place):
    with torch._C.DisableTorchFunction():
        for tensor in _tensors(values):
            tensor.untyped_storage().place = place
    return values


class _Operations(TorchDispatchMode):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.on_card = kind, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name, given = function.overloadpacket.__name__, _tensors((args, kwargs))
        if name in _MAY_INDEX_FROM_HOST and _place(args[0]) == CARD:
            given = _tensors((args[0], args[2:]))
        places = {_place(tensor) for tensor in given if tensor.ndim or _place(tensor) == CARD}
        if {HOST, CARD} <= places and name not in _MAY_MIX:
            raise DeviceFault(f"{function} got tensors on the CPU and on the GPU")
        result = function(*args, **(kwargs or {}))
        if name in _MAY_MIX:
            return result
        self.on_card += CARD in places
        if self.kind == "mps" and CARD in places and any(part.dtype == torch.float64 for part in _tensors(result)):
            raise DeviceFault(f"{function} gave float64, which Apple's GPUs lack")
        return _put(result, CARD if CARD in places else HOST if HOST in map(_place, given) else EITHER)


class _Calls(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        is_on_card = bool(args) and isinstance(args[0], torch.Tensor) and _place(args[0]) == CARD
        answers = {"device": torch.device(self.kind), "is_cpu": False, f"is_{self.kind}": True}
        if name == "__get__" and is_on_card and function.__self__.__name__ in answers:
            return answers[function.__self__.__name__]
        if name in ("numpy", "__array__") and is_on_card:
            raise DeviceFault("a tensor on the GPU was given to NumPy")
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(args[0], *(args[1:] if name in ("to", "type_as") else [name]), **kwargs)
        if name == "__deepcopy__":
            return _put(function(*args, **kwargs), _place(args[0]))
        if kwargs.get("device") is not None and name != "_parse_to":
            place = HOST if torch.device(kwargs["device"]).type == "cpu" else CARD
            return self._placed(function(*args, **kwargs | {"device": "cpu"}), place)
        result = function(*args, **kwargs)
        return result if _tensors((args, kwargs)) else _put(result, HOST)

    def _move(self, tensor, *args, copy=False, **kwargs):
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        like = args[0] if args and isinstance(args[0], torch.Tensor) else tensor if device is None else None
        place = _place(like) if like is not None else HOST if device.type == "cpu" else CARD
        moved = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return self._placed(moved, place)

    def _placed(self, tensor, place):
        if self.kind == "mps" and place == CARD and tensor.dtype == torch.float64:
            raise DeviceFault("float64 was sent to an Apple GPU")
        return tensor if _place(tensor) == place else _put(tensor.clone(), place)


@contextmanager
def pretend_gpu(kind):
    """`kind` is "cuda" or "mps". Yields what counts the operations that ran `on_card`."""
    with _Calls(kind), _Operations(kind) as operations:
        yield operations
