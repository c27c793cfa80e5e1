"""Published weights files, read without running anything in them."""

import tempfile
from http.client import HTTPException
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from hiermatch_mm.errors import HierMatchError, require

WEIGHT_SOURCES = ("pretrained", "checkpoint_path", "weights")
"""The arguments by which backbones are usually told where their first weights are."""
_SUFFIXES = (".pth", ".pt", ".bin", ".safetensors", ".ckpt", ".pth.tar")


def names_weights(argument: str, value: Any) -> bool:
    """Whether a part's argument is the path or address of a weights file."""
    return argument in WEIGHT_SOURCES and isinstance(value, str | Path) and str(value).endswith(_SUFFIXES)


def is_pretrained(part: nn.Module) -> bool:
    initialisers = getattr(part, "init_cfg", None) or []
    initialisers = [initialisers] if isinstance(initialisers, dict) else initialisers
    return bool(getattr(part, "pretrained", False)) or any(step.get("type") == "Pretrained" for step in initialisers)


class Unfilled(TorchFunctionMode):
    """While this is entered, networks skip drawing their first weights. All of those must then be loaded."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in ("normal_", "uniform_", "kaiming_uniform_", "erfinv_"):
            tensor = args[0] if args else kwargs["tensor"]
            if isinstance(tensor, nn.Parameter):
                return tensor
        return function(*args, **(kwargs or {}))


class _Inert:
    """Takes the place of the log buffers and arrays that OpenMMLab checkpoints hold beside the weights."""

    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def fetch(url: str) -> Path:
    """Return the file's place in torch's cache, downloading it if need be."""
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{path}.lock"):  # other ranks wait here, then find the file
                if not path.exists():
                    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                        # torchvision's downloader would retry over plain HTTP, and these files have no checksum.
                        torch.hub.download_url_to_file(url, str(unchecked := Path(folder, path.name)))
                        load_published_weights(unchecked)  # one that was cut short must not stay in the cache
                        unchecked.replace(path)
        except (HierMatchError, OSError, HTTPException) as error:
            cause = "what arrived is not a file of weights" if isinstance(error, HierMatchError) else error
            raise HierMatchError(f"Cannot download {url}: {cause}. Fetch it yourself, and put it at {path}.") from error
    return path


def load_published_weights(path: Path) -> dict[str, Tensor]:
    require(path.is_file(), f"There is no weights file {path}.")
    try:
        try:
            names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        except ValueError:  # the format from before zip files, which it cannot look into
            names = []
        # A class per name, because torch keeps one name for each.
        with torch.serialization.safe_globals([(type("Inert", (_Inert,), {}), name) for name in names]):
            content = torch.load(path, map_location="cpu", weights_only=True)
        return {name: value for name, value in content.get("state_dict", content).items() if isinstance(value, Tensor)}
    except Exception as error:  # damage can surface as almost any error
        raise HierMatchError(f"{path} is not a file of plain weights.") from error
