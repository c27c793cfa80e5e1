"""The settings of a config, and the files that its run reads."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine.config import Config


def flatten(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting under its dotted key. A list that holds no dict is one setting."""
    if isinstance(value, Mapping) or (isinstance(value, list | tuple) and any(isinstance(v, Mapping) for v in value)):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from flatten(item, f"{key}.{name}" if key else str(name))
    else:
        yield key, value


def config_files(cfg: Config) -> list[str]:
    """Return the files that a config was read from, bases first. mmengine heads each one's text with its path."""
    return [line for line in (cfg.text or "").split("\n") if os.path.isabs(line) and os.path.isfile(line)]


def files_named(cfg: Config) -> list[str]:
    """Return the config's own files, and the files that its settings name. A resumed checkpoint is not one."""
    values = [value for key, value in flatten(cfg.to_dict()) if key != "resume"]
    items = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
    paths = [
        os.path.expanduser(item)
        for item in (cfg.filename, *config_files(cfg), *items)
        if isinstance(item, str | os.PathLike)
    ]
    return [path for path in paths if os.path.isfile(path)]
