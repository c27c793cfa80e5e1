"""Tells a config's own variables from settings that nothing would read."""

import ast
from collections.abc import Iterator
from pathlib import Path

from mmengine.config import Config

from hiermatch_mm.artifacts.inputs import config_files


def unread_names(cfg: Config, names: set[str]) -> list[str]:
    """Return those top-level names that no line reads after the last one that sets them.

    So a variable that overrides a base's is unread: what the base built from it does not change.
    """
    files = [path for path in config_files(cfg) or [cfg.filename or ""] if names and path.endswith(".py")]
    files = [path for path in files if Path(path).is_file()]
    statements = [statement for path in files for statement in ast.parse(Path(path).read_bytes()).body]
    imports_bases = any(isinstance(statement, ast.With) for statement in statements)  # `with read_base():`
    unread = set() if imports_bases else set(names)
    for statement in statements:
        changed = set(_changed_in_place(statement))
        uses = [(name, node) for node in ast.walk(statement) if (name := _variable(node)) and node not in changed]
        written = {name for name, node in uses if isinstance(getattr(node, "ctx", None), ast.Store)}
        read = {name for name, node in uses if isinstance(getattr(node, "ctx", None), ast.Load)}
        # A loop or a branch may read what it has just set.
        unread = (unread - read) | (written if isinstance(statement, ast.Assign) else written - read)
    return sorted(unread & names)


def _variable(node: ast.AST) -> str | None:
    """The name in `x`, `_base_.x` or `_base_["x"]`."""
    match node:
        case (
            ast.Name(id=name)
            | ast.Attribute(value=ast.Name(id="_base_"), attr=name)
            | ast.Subscript(value=ast.Name(id="_base_"), slice=ast.Constant(value=str(name)))
        ):
            return name
    return None


def _changed_in_place(statement: ast.stmt) -> Iterator[ast.AST]:
    """Yield the `x` of `x["lr"] = 1` and of `x.update(...)`, which put it to no use."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            target = node.value.func
        elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            target = node
        else:
            continue
        while isinstance(target, ast.Attribute | ast.Subscript):
            yield (target := target.value)
