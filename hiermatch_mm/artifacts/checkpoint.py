"""The checkpoint format: plain data, read without running anything.

Version 1 is a dict of:

- `meta`: `format`, `version`, `iter`, `seed`, `hierarchy`, `image_shape`, `model` (its config,
  with `data_preprocessor`), `labels` (counts and checksums), `labels_per_class`,
  `train_seconds`, `config`, and perhaps `files` (checksums of the files that the model started from) and
  `keep_ratio` (whether photos are cropped to `image_shape`, where otherwise they are stretched);
- `state_dict`: the weights to evaluate, which are the averaged ones in a run with EMA;
- `training`, except in `best.pth`: `optimizer`, `param_schedulers`, and with EMA `raw_weights`;
- `held_out` and `meta.val`, in `best.pth`: the predictions and scores on validation images.

Version 2 holds a model on frozen encoders, and is otherwise like a `best.pth`. Its `meta.model` has the
type "FrozenModel" and each encoder's architecture and preprocessing, and `meta.evidence` says how much
each encoder and the class names count. `meta.revisions`, if it is there, has the hub commits of their weights.

Version 3 is a finished model of either kind, with what its answers go by:

- `familiarity`: the classes' mean features, from which novelty is found;
- `trials`: how it read held-out images, from which thresholds are set, and `meta.assessment`;
- `site_trials`, which take their place after `calibrate`;
- `trained_on`: the first 8 bytes of the SHA-256 of each labelled training file.

Version 4 calls the first three `novelty_detector`, `calibration_set` and `site_calibration_set`. The detector, and a
frozen model's head, begin with a `projection`. `meta.top_down` says how paths are decoded.

The checkpoints of a network's run are still written as version 1.
"""

import io
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hiermatch_mm.errors import HierMatchError, did_you_mean, require

FORMAT, VERSION, ASSESSED_VERSION = "hiermatch-checkpoint", 1, 4

Checkpoint = dict[str, Any]


class DamagedCheckpointError(HierMatchError):
    """The file is cut short or its bytes have changed."""


def to_plain(value: Any) -> Any:
    """Return a copy made only of what `weights_only=True` loads. Other objects become their names."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(to_plain, value))
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    return getattr(value, "__name__", str(value))


def serialise(checkpoint: Checkpoint) -> bytes:
    # Written straight to a full disk, torch.save would hide the cause behind an error of its own.
    buffer = io.BytesIO()
    torch.save(to_plain(checkpoint), buffer)
    return buffer.getvalue()


def read_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        others = [str(other) for other in path.parent.glob("*.pth")]
        raise HierMatchError(
            f"There is no checkpoint {path}. {did_you_mean(str(path), others) if others else ''}".strip()
        )
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if archive.testzip():  # torch.load does not verify the checksums that torch.save wrote
                    raise zipfile.BadZipFile("a checksum is wrong")
            file.seek(0)
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise HierMatchError(f"{path} holds more than plain data, so it was not opened.") from error
        except Exception as error:  # damage can surface as almost any error
            raise DamagedCheckpointError(f"{path} is damaged, or is not a checkpoint ({error}).") from error
    meta = checkpoint.get("meta") if isinstance(checkpoint, dict) else None
    if not isinstance(meta, dict) or meta.get("format") != FORMAT:
        raise HierMatchError(f"{path} is not a hiermatch-mm checkpoint.")
    known = meta.get("version") in range(VERSION, ASSESSED_VERSION + 1)
    require(known, f"{path} was written by a newer hiermatch-mm. Upgrade to open it.")
    return checkpoint


def load_weights(
    model: torch.nn.Module, weights: Mapping[str, torch.Tensor], path: Path | str, prefix: str = ""
) -> None:
    """Load all of the model's weights from those under a prefix, or say which one does not fit."""
    weights = {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
    ours, theirs = ({name: list(value.shape) for name, value in part.items()} for part in (model.state_dict(), weights))
    for name in (*ours, *theirs):
        require(
            ours.get(name) == theirs.get(name),
            f"{path} was trained with another model: {prefix}{name} is {theirs.get(name, 'absent')} there "
            f"and {ours.get(name, 'absent')} here.",
        )
    model.load_state_dict(weights)
