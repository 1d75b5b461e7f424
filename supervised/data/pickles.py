"""Datasets that come as pickles, read without running whatever they name."""

import pickle
from typing import IO, Any

_ADMITTED = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
    ("collections", "OrderedDict"),
    ("_codecs", "encode"),  # how protocol 2 spells bytes
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in _ADMITTED:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, which is not plain data")
        return super().find_class(module, name)


def read_pickled_dict(file: IO[bytes]) -> dict[str, Any]:
    content = _PlainUnpickler(file, encoding="latin1").load()  # they were written by Python 2
    if not isinstance(content, dict):
        raise ValueError(f"it holds a {type(content).__name__}, not a dict")
    return {k.decode() if isinstance(k, bytes) else k: value for k, value in content.items()}
