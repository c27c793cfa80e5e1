"""Tells a config's own variables from settings that nothing would read."""

import ast
import os

from mmengine.config import Config


def unread_names(cfg: Config, names: set[str]) -> list[str]:
    """Return those top-level names that no line reads after the last one that sets them.

    So a variable that overrides a base's is unread: what the base built from it does not change.
    """
    if not names or not str(cfg.filename).endswith(".py"):
        return sorted(names)
    # mmengine joins the files, bases first, each under a line with its path.
    lines = ["" if os.path.isabs(line) and os.path.isfile(line) else line for line in cfg.text.split("\n")]
    tree = ast.parse("\n".join(lines))
    imports_bases = any(isinstance(node, ast.Name) and node.id == "read_base" for node in ast.walk(tree))
    unread = set() if imports_bases else set(names)  # imported bases are not in the text
    for statement in tree.body:
        read, written = set[str](), set[str]()
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                (read if isinstance(node.ctx, ast.Load) else written).add(node.id)
            elif isinstance(node, ast.Attribute) and _is_base(node.value):
                read.add(node.attr)
            elif isinstance(node, ast.Subscript) and _is_base(node.value) and isinstance(node.slice, ast.Constant):
                read.add(str(node.slice.value))
        unread = (unread | written) - read  # a loop or a branch may read what it has just set
        if isinstance(statement, ast.Assign):
            unread |= {target.id for target in statement.targets if isinstance(target, ast.Name)}
    return sorted(unread & names)


def _is_base(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id == "_base_"
