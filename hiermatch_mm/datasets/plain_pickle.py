"""Reads CIFAR's pickles without running anything that they name."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from hiermatch_mm.errors import HierMatchError


class _Call:
    """Stands in for a numpy callable, and only records what it was given."""

    args: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def to_array(self) -> np.ndarray:
        if self.state is None:  # protocol 5
            data, dtype, shape, order = self.args[:4]
        else:
            _, shape, dtype, fortran, data = self.state
            order = "F" if fortran else "C"
        if dtype.args[0] != "u1":
            raise ValueError(f"its images are of type {dtype.args[0]}, not bytes")
        if isinstance(data, _Call):  # Python 3 writes bytes as a call of codecs.encode in protocol 2
            data = data.args[0]
        if isinstance(data, str):  # and Python 2 as a string
            data = data.encode("latin1")
        return np.frombuffer(data, np.uint8).reshape(shape, order=order)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("ndarray", "dtype", "_reconstruct", "_frombuffer"):
            return _Call
        if (module, name) == ("_codecs", "encode"):
            return _Call
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which a data file never needs")


def load_plain_pickle(path: Path) -> dict[str, Any]:
    """Load a pickled dict of plain values and uint8 arrays. Anything else is refused."""
    try:
        with open(path, "rb") as file:
            content = _Unpickler(file, encoding="latin1").load()
        return {key: value.to_array() if isinstance(value, _Call) else value for key, value in content.items()}
    except Exception as error:  # pickle documents no closed set of errors for damaged input
        raise HierMatchError(f"Cannot read {path}: {error}. Delete it to have it fetched again.") from error
