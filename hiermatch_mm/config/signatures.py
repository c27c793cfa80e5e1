"""What arguments a part takes, read from its own signature."""

import inspect
import types
from collections import abc
from typing import Any, Literal, Union, get_args, get_origin

_WORDS = {int: "a whole number", float: "a number", bool: "True or False", str: "text", type(None): "None"}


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


def fits(value: Any, annotation: Any) -> bool:
    """Whether a config value suits a type annotation. Types that configs cannot write always do."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, types.UnionType):
        return any(fits(value, option) for option in arguments)
    if origin is Literal:
        return value in arguments
    if origin in (abc.Sequence, list):
        return isinstance(value, list | tuple) and all(fits(item, arguments[0]) for item in value if arguments)
    if origin is dict:
        return isinstance(value, dict)
    if origin is float:
        return type(value) in (int, float) and value == value  # NaN passes most range checks
    return type(value) is origin if origin in _WORDS else True


def in_words(annotation: Any) -> str:
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, types.UnionType):
        return " or ".join(map(in_words, arguments))
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if origin in (abc.Sequence, list):
        return f"a list whose items are {in_words(arguments[0])}" if arguments else "a list"
    return _WORDS.get(origin, "a dict")
