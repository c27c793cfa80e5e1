"""Write docs/api.md from the docstrings of the public functions and of the parts that configs can name."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import hiermatch_mm
from hiermatch_mm import algorithms, apis, config, datasets, registry, structures
from hiermatch_mm.models import classifier, losses

PAGE = Path(__file__).parents[1] / "docs/api.md"
_INTRODUCTION = """# API reference

`python tools/make_reference.py` writes this page from the docstrings. A config names a part by its class, as in
`dict(type="FixMatch", threshold=0.9)`. Arguments such as `hierarchy`, `in_features` and `num_features` are filled in
when the part is built.
"""
_SECTION = re.compile(r"(Args|Attributes|Returns|Raises):\n")


def registered(parts: Any, package: str = "") -> list[Any]:
    parts.import_from_location()
    found = [part for _, part in sorted(parts.module_dict.items())]
    return [part for part in found if part.__module__.startswith(f"hiermatch_mm.{package}")]


def chapters() -> dict[str, list[Any]]:
    public = dict.fromkeys(getattr(hiermatch_mm, name) for name in hiermatch_mm.__all__)
    return {
        "`hiermatch_mm`": list(public),
        "Running a config": [config.load_config, apis.train, apis.test],
        "Datasets and samplers": [
            *registered(registry.DATASETS),
            datasets.split.SplitSettings,
            *registered(registry.DATA_SAMPLERS),
        ],
        "Transforms": registered(registry.TRANSFORMS),
        "Algorithms": [*registered(registry.MODELS, "algorithms"), algorithms.pseudo_labels.PseudoLabeller],
        "Backbones, heads and losses": [classifier.Classifier, *registered(registry.MODELS, "models")],
        "Metrics": registered(registry.METRICS),
        "Hooks": registered(registry.HOOKS),
        "Optimizers and schedules": [*registered(registry.OPTIMIZERS), *registered(registry.PARAM_SCHEDULERS)],
        "For parts of your own": [
            algorithms.base.Algorithm,
            losses.Loss,
            datasets.Source,
            structures.Hierarchy,
            structures.LabelTable,
        ],
    }


def call(name: str, function: Callable[..., Any]) -> str:
    """Return the signature without its types, as a config or a caller would write it."""
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return f"{name}{signature.replace(parameters=parameters, return_annotation=signature.empty)}"


def as_markdown(docstring: str) -> str:
    """Turn the entries of Google-style sections into lists."""
    docstring, _, example = inspect.cleandoc(docstring).partition("Example:\n")
    text, *sections = _SECTION.split(docstring)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries = re.sub(r"^    (\*{0,2}\w+): ", r"- `\1`: ", re.sub(r"\n {8,}", " ", body), flags=re.M)
        text += ("" if title == "Args" else f"{title}:\n\n") + re.sub(r"^ +", "", entries, flags=re.M)
    return text.strip() + (f"\n\n```pycon\n{textwrap.dedent(example)}\n```" if example else "")


def describe(part: Any, with_methods: bool) -> Iterator[str]:
    yield f"### {part.__name__}"
    signature = call(part.__name__, part.__init__ if inspect.isclass(part) else part)
    yield f"```text\n{textwrap.fill(signature, 110, subsequent_indent='    ')}\n```"
    yield as_markdown(part.__doc__ or inspect.getmodule(part).__doc__)  # type: ignore[arg-type]
    for name, member in vars(part).items() if with_methods else ():
        if inspect.isfunction(member) and member.__doc__ and member.__module__ == part.__module__ and name[0] != "_":
            yield f"**`{call(name, member)}`**: {as_markdown(member.__doc__)}"


def page() -> str:
    blocks = [_INTRODUCTION.strip()]
    for title, parts in chapters().items():
        blocks.append(f"## {title}")
        for part in parts:
            blocks += describe(part, with_methods=title in ("`hiermatch_mm`", "For parts of your own"))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
