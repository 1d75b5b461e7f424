"""Finding a dataset's files among the user's, and downloading those that are missing."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
lazy import pooch

from everplay.supervised.data.dataset import DataError


class Download(NamedTuple):
    """`sites` are tried in turn, each with `name` appended."""

    name: str
    md5: str
    sites: Sequence[str]


def find(root: Path, folders: Iterable[str], names: Sequence[str]) -> Path | None:
    """The first of `names` that is in one of `folders` under `root`, or in `root` itself."""
    paths = (root / folder / name for folder in (*folders, ".") for name in names)
    return next((path for path in paths if path.exists()), None)


def download(wanted: Download, folder: Path) -> Path:
    """The file gets its name only once it is whole and has the right checksum."""

    pooch.get_logger().setLevel("WARNING")
    reason: object = None
    for site in wanted.sites:
        print(f"Downloading {site}{wanted.name}", file=sys.stderr)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock"):
                url, checksum = site + wanted.name, f"md5:{wanted.md5}"
                return Path(pooch.retrieve(url, checksum, wanted.name, folder, progressbar=True))
        except ValueError:
            reason = "it arrived cut short or damaged, and was not kept"
        except OSError as error:
            reason = error.strerror or type(error).__name__
    raise DataError(
        f"Cannot download {wanted.name} ({reason}). Get it from {wanted.sites[0]}{wanted.name} "
        f"and put it in {folder}, or set data_dir to a folder that has the dataset."
    )
