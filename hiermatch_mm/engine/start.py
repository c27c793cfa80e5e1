"""What a run does with its work folder before its first step."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from hiermatch_mm.engine import distributed
from hiermatch_mm.engine.checkpoint import Checkpoint, read_checkpoint
from hiermatch_mm.engine.data import config_files
from hiermatch_mm.engine.state import require_resumable
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.outputs import Output

if TYPE_CHECKING:
    from hiermatch_mm.engine.runner import HierMatchRunner


def claim_folder(runner: "HierMatchRunner") -> None:
    """Lock the folder, unless it holds another run or other files are in the way."""
    runner.folder.lock()
    try:
        runner.folder.require_free(runner.cfg.get("resume"))
        runner.folder.claim(list(_settings(runner)))
    except HierMatchError:
        runner.folder.unlock()
        raise


def find_checkpoint(runner: "HierMatchRunner") -> tuple[Path, Checkpoint] | None:
    """Return what to resume, if anything. One that does not match is refused before any image is embedded."""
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


def save_settings(runner: "HierMatchRunner") -> None:
    """Put the config and the label split in the work folder."""
    for path, content in _settings(runner).items():
        runner.folder.output(path).write(content())


def _settings(runner: "HierMatchRunner") -> dict[Path, Callable[[], bytes]]:
    """The files that say how the run was set up, except those that it was started from."""
    cfg = runner.cfg
    extra = "" if runner.compile_cfg is None else f"compile = {runner.compile_cfg!r}\n"
    name = Path(cfg.filename or "config.py").with_suffix(".py").name
    files = {runner.folder.path / name: lambda: (cfg.pretty_text + extra).encode()}
    if runner.label_split is not None:
        files[runner.folder.split] = runner.label_split.serialise
    sources = [path for path in (cfg.filename, *config_files(cfg), (cfg.get("split") or {}).get("file")) if path]
    return {path: content for path, content in files.items() if not Output(path, "train", sources).is_input()}
