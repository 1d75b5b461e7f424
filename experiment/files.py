"""Writes that a crash or a full disk cannot leave half done."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from everplay.experiment.errors import UserError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot write {path}: {reason}.") from None


@contextmanager
def replacing(path: Path, backup: Path | None = None) -> Iterator[Path]:
    """Yields a file to write, which then takes the place of `path`. That moves to `backup`."""
    # A folder, because safetensors makes a file of its own beside the one that it is given.
    workshop = path.with_name(f".{path.name}.partial")
    partial = workshop / path.name
    with writing(path):
        try:
            shutil.rmtree(workshop, ignore_errors=True)  # what a killed process left
            workshop.mkdir()
            partial.touch()
            usual_mode = partial.stat().st_mode
            yield partial
            partial.chmod(usual_mode)
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            if backup is not None and path.exists():
                path.replace(backup)
            partial.replace(path)
        finally:
            shutil.rmtree(workshop, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
