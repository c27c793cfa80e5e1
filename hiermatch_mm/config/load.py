"""From a path and command-line options to a checked config."""

import importlib.util
import os
import re
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.utils import import_modules_from_strings

from hiermatch_mm.config.check import check_config
from hiermatch_mm.config.sections import SECTIONS
from hiermatch_mm.errors import HierMatchError, blame, did_you_mean, nearest, require

_PACKAGE = Path(__file__).parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""The configs that ship with the package: inside it once installed, beside it in a checkout."""


def load_config(path: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """Read a config, apply options such as `{"train_cfg.max_iters": 100}`, and check the result.

    A path that does not exist is also looked for among the package's own configs.
    """
    path = _find(Path(path))
    os.environ["HIERMATCH_CONFIGS"] = CONFIGS.as_posix()  # for `_base_ = "{{$HIERMATCH_CONFIGS:}}/..."`
    if package := importlib.util.find_spec("mmpretrain"):
        os.environ["MMPRETRAIN_CONFIGS"] = (Path(package.origin or "").parent / ".mim/configs").as_posix()
    try:
        cfg = Config.fromfile(path)
    except Exception as error:  # a config is a program, and can raise anything
        raise HierMatchError(_describe(path, error)) from error
    apply_options(cfg, options or {})
    check_config(cfg)
    return cfg


def apply_options(cfg: Config, options: Mapping[str, Any]) -> None:
    for key, value in options.items():
        section = key.split(".")[0]
        require(section in SECTIONS, f"There is no option '{key}'. {did_you_mean(key, _dotted_keys(cfg))}")
        try:
            cfg.merge_from_dict({key: value})
        except (KeyError, TypeError, AttributeError, IndexError, ValueError) as error:
            raise HierMatchError(f"There is no option '{key}'. {did_you_mean(key, _dotted_keys(cfg))}") from error
    if any(key.startswith("custom_imports") for key in options):  # mmengine imports only what a file names
        with blame("custom_imports"):
            import_modules_from_strings(**cfg.custom_imports or {"imports": None})


def _find(path: Path) -> Path:
    shipped = CONFIGS.joinpath(*path.parts[path.parts[:1] == ("configs",) :])
    for candidate in (path, shipped):
        if candidate.is_file():
            return candidate
    raise HierMatchError(f"There is no config {path}.{_suggest_file(path)}")


def _suggest_file(path: Path) -> str:
    shipped = [Path("configs") / other.relative_to(CONFIGS) for other in CONFIGS.rglob("*.py")]
    match = nearest(str(path), map(str, [*shipped, *path.parent.glob("*.py")]), cutoff=0.4)
    return f" Did you mean {match}?" if match else ""


def _describe(path: Path, error: Exception) -> str:
    is_about_package = any(words in str(error) for words in ("pkg_resources", "does not support to load"))
    if is_about_package:
        found = re.search(r"(hiermatch_mm|mmpretrain)::([\w./-]+)", path.read_text(errors="replace"))
        package, inside = found.groups() if found else ("hiermatch_mm", "PATH")
        variable = f"{package.removesuffix('_mm').upper()}_CONFIGS"
        return f'{path}: mmengine cannot find a base by "{package}::". Write "{{{{${variable}:}}}}/{inside}" instead.'
    if isinstance(error, FileNotFoundError) and str(error.filename).endswith(".py"):
        base = Path(os.path.relpath(error.filename))
        return f"{path} inherits {base}, which does not exist.{_suggest_file(base)}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    in_config = [frame for frame in frames if "importlib" not in frame.filename]
    where = f"{in_config[-1].filename}, line {in_config[-1].lineno}" if in_config else str(path)
    cause: BaseException = error
    while isinstance(cause, ImportError) and cause.__context__:  # mmengine wraps a failed custom import twice
        cause = cause.__context__
    return f"Cannot read {where}: {type(cause).__name__}: {cause}"


def _dotted_keys(cfg: Config) -> list[str]:
    def walk(prefix: str, value: Any) -> list[str]:
        items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        return [prefix, *(key for name, item in items for key in walk(f"{prefix}.{name}", item))]

    return [key for section in SECTIONS for key in walk(section, cfg.get(section))]
