"""What arguments a part takes, read from its own signature."""

import inspect
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from hiermatch_mm.errors import HierMatchError

_WORDS = {
    "valid integer": "a whole number",
    "valid number": "a number",
    "valid boolean": "True or False",
    "valid string": "text",
    "valid list": "a list",
    "Sequence": "a list",
    "valid dictionary": "a dict",
}
_STRICT = ConfigDict(strict=True, arbitrary_types_allowed=True, allow_inf_nan=False)  # NaN passes most range checks


def parameters(part: Any) -> tuple[dict[str, inspect.Parameter], bool]:
    """Return the named parameters of a class or function, and whether it takes any others.

    A constructor's `**kwargs` are taken to go to its base class, if that names any.
    """
    is_class = inspect.isclass(part)
    functions = (
        [vars(base)["__init__"] for base in part.__mro__[:-1] if "__init__" in vars(base)] if is_class else [part]
    )
    named: dict[str, inspect.Parameter] = {}
    takes_others = False
    for function in functions:
        listed = list(inspect.signature(function).parameters.values())[is_class:]
        for parameter in listed:
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                named.setdefault(parameter.name, parameter)
        takes_others = any(parameter.kind == parameter.VAR_KEYWORD for parameter in listed)
        if not takes_others:
            break
    return named, takes_others and not is_class


def require_type(key: str, value: Any, annotation: Any) -> None:
    """Refuse a config value that does not suit an annotation."""
    try:
        _adapter(annotation).validate_python([list(value) if isinstance(value, tuple) else value])
    except ValidationError as error:
        # Of a union's options, those that got furthest into the value say most about it.
        found = [([at for at in one["loc"][1:] if isinstance(at, int)], one) for one in error.errors()]
        place, first = max(found, key=lambda pair: len(pair[0]))
        wanted = dict.fromkeys(_wanted(one["msg"]) for at, one in found if at == place)
        where = ".".join(map(str, [key, *place]))
        raise HierMatchError(f"{where} must be {' or '.join(wanted)}, not {first['input']!r}.") from None


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(list[annotation], config=_STRICT)  # in a list, since a dataclass alone takes no config


def _wanted(message: str) -> str:
    """pydantic's "Input should be a valid integer" is "a whole number"."""
    return next(
        (ours for theirs, ours in _WORDS.items() if theirs in message), message.removeprefix("Input should be ")
    )
