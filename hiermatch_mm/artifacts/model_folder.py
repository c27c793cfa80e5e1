"""The folder that `fit` writes: all that prediction needs, with no photo and no path of the machine that made it.

Version 2 differs from version 1 in that: its mistakes have no thumbnails, its config names
files without their folders, and it keeps no `run` folder of logs. Its `model.json` also has the other
files' checksums.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config

from hiermatch_mm.artifacts.checkpoint import Checkpoint, read_checkpoint, serialise
from hiermatch_mm.artifacts.history import read_history
from hiermatch_mm.artifacts.privacy import without_paths, without_thumbnails
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.files import checksum, read_json, to_json
from hiermatch_mm.outputs import Output, adopt, has_record, write_together
from hiermatch_mm.structures import Hierarchy

FORMAT, VERSION = "hiermatch-model", 2
_KEPT = ("state_dict", "held_out", "novelty_detector", "calibration_set", "trained_on")


@dataclass(frozen=True)
class Fitted:
    """A finished model, with what its report shows. `history` is the file that its training logged to."""

    checkpoint: Checkpoint
    metrics: dict[str, Any]
    mistakes: list[dict[str, Any]]
    history: Path | None = None

    @classmethod
    def from_run(cls, run: WorkFolder, metrics: dict[str, Any]) -> "Fitted":
        mistakes = read_json(run.mistakes) if run.mistakes.exists() else []
        history = run.history if run.history.exists() else None
        return cls(read_checkpoint(run.path / metrics["checkpoint"]), metrics, mistakes, history)


class ModelFolder:
    """`model.pth` is a checkpoint without training state. `model.json` describes it for people and programs."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self.description = self.path / "model.json"
        self.weights = self.path / "model.pth"
        self.config = self.path / "config.py"
        self.metrics = self.path / "metrics.json"
        self.history = self.path / "history.jsonl"
        self.mistakes = self.path / "mistakes.json"
        self.report = self.path / "report.html"
        self._files = (self.weights, self.config, self.metrics, self.history, self.mistakes, self.report)

    def holds_model(self) -> bool:
        return self.description.is_file() and FORMAT.encode() in self.description.read_bytes()

    def read_with(self, checkpoint: Path) -> list[Path]:
        """The files that a command may read when it opens this folder, and that checkpoint in it."""
        return [checkpoint, self.description, self.metrics, self.history, self.mistakes]

    def require_room(self, inputs: Sequence[Path | str]) -> None:
        """Refuse if saving a model would replace anything but what `fit` wrote."""
        self._adopt()
        for path in (*self._files, self.description):
            self._output(path, inputs).check()

    def save(self, fitted: Fitted, cfg: Config, render: Callable[..., bytes], inputs: Sequence[Path | str]) -> None:
        """Make this the folder's model. `render` makes the report from what the folder holds."""
        trained = fitted.checkpoint
        meta = dict(trained["meta"])
        meta["config"] = {key: value for key, value in meta["config"].items() if key not in ("work_dir", "device")}
        meta |= without_paths({key: meta[key] for key in ("config", "model")})
        checkpoint = {key: trained[key] for key in _KEPT if key in trained} | {"meta": meta}
        weights = checkpoint["state_dict"]
        checkpoint["state_dict"] = {name: value for name, value in weights.items() if not name.startswith("teacher.")}
        metrics = {key: value for key, value in fitted.metrics.items() if key not in ("checkpoint", "work_dir")}
        history = read_history(fitted.history) if fitted.history else []
        mistakes = without_thumbnails(fitted.mistakes)
        hierarchy = Hierarchy.from_dict(meta["hierarchy"])
        about = {"release": meta["release"], "levels": hierarchy.levels, "image_shape": meta["image_shape"]}
        contents = {
            self.weights: serialise(checkpoint),
            self.config: Config(without_paths(cfg.to_dict())).pretty_text.encode(),
            self.metrics: to_json(metrics),
            self.history: fitted.history.read_bytes() if fitted.history else b"",
            self.mistakes: to_json(mistakes),
            self.report: render(self.path.resolve().name, checkpoint, metrics, history, mistakes),
        }
        self._write(
            contents,
            {"format": FORMAT, "version": VERSION, **about, "files": {}, "classes": hierarchy.paths[-1]},
            inputs,
        )

    def update(self, checkpoint: Checkpoint, render: Callable[..., bytes]) -> None:
        """Replace the checkpoint of a saved model, and its report unless that was edited."""
        self._adopt()
        contents = {self.weights: serialise(checkpoint)}
        if self.metrics.exists() and self.mistakes.exists() and not self._output(self.report).obstacle():
            shown = read_json(self.metrics), read_history(self.history), read_json(self.mistakes)
            contents[self.report] = render(self.path.resolve().name, checkpoint, *shown)
        self._write(contents, read_json(self.description), ())

    def _write(self, contents: dict[Path, bytes], about: dict[str, Any], inputs: Sequence[Path | str]) -> None:
        about["files"] |= {path.name: hashlib.sha256(content).hexdigest() for path, content in contents.items()}
        contents[self.description] = to_json(about)
        write_together({self._output(path, inputs): content for path, content in contents.items()})

    def _adopt(self) -> None:
        if self.holds_model() and not has_record(self.path, "fit"):
            adopt(self.path, map(self._output, (self.description, *self._as_saved())))

    def _output(self, path: Path, inputs: Sequence[Path | str] = ()) -> Output:
        command = "report" if path == self.report else "fit"  # so that `report` can write it again
        return Output(path, command, inputs, remedy="Move it away, or choose another --out.")

    def _as_saved(self) -> list[Path]:
        """The files that are as `fit` left them, in a folder that has lost its record or never had one."""
        about, present = read_json(self.description), [path for path in self._files if path.is_file()]
        return [path for path in present if about.get("files", {}).get(path.name) == checksum(path)]


def open_model(path: Path | str) -> tuple[Path, Checkpoint]:
    """Read the checkpoint that a model folder, a work folder or a file stands for."""
    folder = ModelFolder(path)
    if not folder.path.is_dir():
        require(folder.path.exists(), f"There is no model folder or checkpoint {path}.")
        return folder.path, read_checkpoint(folder.path)
    if folder.description.exists():
        about = read_json(folder.description)
        require(isinstance(about, dict) and about.get("format") == FORMAT, f"{path} is not a hiermatch-mm model.")
        known = about.get("version") in (1, VERSION)
        require(known, f"{path} was written by a newer hiermatch-mm. Upgrade to open it.")
        return folder.weights, read_checkpoint(folder.weights)
    run = WorkFolder(folder.path)
    for file in (folder.weights, run.best, *map(run.step, reversed(run.steps()))):
        if file.exists():
            return file, read_checkpoint(file)
    raise HierMatchError(f"{path} holds no model. If `hiermatch fit` was stopped, run it again with --resume.")
