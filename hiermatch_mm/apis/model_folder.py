"""The folder that `fit` writes: all that prediction needs, wherever it is moved."""

from pathlib import Path
from typing import Any

from hiermatch_mm.engine.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from hiermatch_mm.engine.work_folder import WorkFolder
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.files import read_json, write_json, write_text
from hiermatch_mm.structures import Hierarchy

FORMAT, VERSION = "hiermatch-model", 1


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
        self.run = WorkFolder(self.path / "run")

    def taken(self) -> list[Path]:
        """The files that saving a model here would replace."""
        return [
            path
            for path in (
                self.weights,
                self.description,
                self.config,
                self.metrics,
                self.report,
                self.history,
                self.mistakes,
            )
            if path.exists()
        ]

    def save(self, checkpoint: Checkpoint, config: str, metrics: dict[str, Any]) -> None:
        meta = checkpoint["meta"]
        hierarchy = Hierarchy.from_dict(meta["hierarchy"])
        write_checkpoint({key: value for key, value in checkpoint.items() if key != "training"}, self.weights)
        write_text(self.config, config)
        for theirs, ours in ((self.run.history, self.history), (self.run.mistakes, self.mistakes)):
            ours.unlink(missing_ok=True)
            if theirs.exists():
                theirs.replace(ours)
        write_json(self.metrics, metrics)
        about = {"release": meta["release"], "levels": hierarchy.levels, "image_shape": meta["image_shape"]}
        write_json(self.description, {"format": FORMAT, "version": VERSION, **about, "classes": hierarchy.paths[-1]})


def open_model(path: Path | str) -> tuple[Path, Checkpoint]:
    """Read the checkpoint that a model folder, a work folder or a file stands for."""
    folder = ModelFolder(path)
    if not folder.path.is_dir():
        require(folder.path.exists(), f"There is no model folder or checkpoint {path}.")
        return folder.path, read_checkpoint(folder.path)
    if folder.description.exists():
        about = read_json(folder.description)
        require(isinstance(about, dict) and about.get("format") == FORMAT, f"{path} is not a hiermatch-mm model.")
        require(about.get("version") == VERSION, f"{path} was written by a newer hiermatch-mm. Upgrade to open it.")
        return folder.weights, read_checkpoint(folder.weights)
    run = WorkFolder(folder.path)
    for file in (folder.weights, run.best, *map(run.step, reversed(run.steps()))):
        if file.exists():
            return file, read_checkpoint(file)
    raise HierMatchError(f"{path} holds no model. If `hiermatch fit` was stopped, run it again with --resume.")
