"""What a run does with its work folder before its first step."""

from collections.abc import Callable
from pathlib import Path

from mmengine.config import Config

from hiermatch_mm.artifacts.checkpoint import Checkpoint, read_checkpoint
from hiermatch_mm.artifacts.inputs import config_files
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.datasets import LabelSplit
from hiermatch_mm.engine import distributed
from hiermatch_mm.engine.base import BaseRunner
from hiermatch_mm.engine.in_force import with_defaults
from hiermatch_mm.engine.state import require_resumable
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.outputs import Output


def claim_folder(runner: BaseRunner) -> None:
    """Lock the folder, unless it holds another run or other files are in the way."""
    runner.folder.lock()
    try:
        runner.folder.require_free(runner.cfg.get("resume"))
        runner.folder.claim(list(_settings(runner)))
    except HierMatchError:
        runner.folder.unlock()
        raise


def find_checkpoint(runner: BaseRunner) -> tuple[Path, Checkpoint] | None:
    """Return what to resume, if anything. One that does not match is refused."""
    resume, folder = runner.cfg.get("resume"), runner.folder
    if not resume:
        return None
    found = distributed.on_main(
        lambda: (
            (Path(resume), read_checkpoint(Path(resume)))
            if isinstance(resume, str)
            else folder.newest(runner.logger.warning)
        )
    )
    if found:
        require_resumable(runner, *found)
    else:
        runner.logger.info(f"{folder.path} has no checkpoint yet, so the run starts afresh.")
        distributed.on_main(lambda: folder.set_aside(folder.best, "before_restart"))
    return found


def save_settings(runner: BaseRunner) -> None:
    """Put the config and the label split in the work folder."""
    for path, content in _settings(runner).items():
        runner.folder.output(path).write(content())


def _settings(runner: BaseRunner) -> dict[Path, Callable[[], bytes]]:
    extra = "" if runner.compile_cfg is None else f"compile = {runner.compile_cfg!r}\n"
    return settings_files(runner.cfg, runner.folder, runner.label_split, extra)


def settings_files(
    cfg: Config, folder: WorkFolder, split: LabelSplit | None, extra: str = ""
) -> dict[Path, Callable[[], bytes]]:
    """Return the files that say how a run was set up, except those that it was started from."""
    name = Path(cfg.filename or "config.py").with_suffix(".py").name
    files = {folder.path / name: lambda: (with_defaults(cfg).pretty_text + extra).encode()}
    if split is not None:
        files[folder.split] = split.serialise
    sources = [path for path in (cfg.filename, *config_files(cfg), (cfg.get("split") or {}).get("file")) if path]
    return {path: content for path, content in files.items() if not Output(path, "train", sources).is_input()}
