import os
import pickle
from pathlib import Path

import numpy as np
import pooch
import pytest
import torch
from PIL import Image

from everplay.supervised.data import PUBLIC, Dataset

os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["SDL_AUDIODRIVER"] = "dummy"
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def with_a_data_cache_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / ".cache" / name)


@pytest.fixture(autouse=True)
def with_no_real_downloads(monkeypatch):
    retrieve = pooch.retrieve

    def local_only(url, *arguments, **options):
        assert url.startswith("http://127.0.0.1:"), f"a test asked for {url}"
        return retrieve(url, *arguments, **options)

    monkeypatch.setattr(pooch, "retrieve", local_only)


@pytest.fixture
def real_data():
    folder = Path(os.environ.get("EVERPLAY_DATA", "missing"))
    if not (folder / "MNIST").is_dir():
        pytest.skip("EVERPLAY_DATA does not name a folder with the datasets")
    return folder


@pytest.fixture
def mini_imagenet(tmp_path):
    """Writes five plain images a class: red is the class's number, and green 50 × the image's."""

    def write(layout):
        (images := tmp_path / "mini-imagenet/images").mkdir(parents=True)
        parts = {"train": (5000, range(64)), "val": (3000, range(64, 80))}
        for part, (first, labels) in (parts | {"test": (4000, range(80, 100))}).items():
            rows = [(f"n{first + n}", c, i) for n, c in enumerate(labels) for i in range(5)]
            pictures = [Image.new("RGB", (120, 90), (c, 50 * i, 0)) for _, c, i in rows]
            if layout == "lists":
                for (name, _, i), picture in zip(rows, pictures, strict=True):
                    picture.save(images / f"{name}{i}.jpg")
                lines = ["filename,label", *(f"{name}{i}.jpg,{name}" for name, _, i in rows)]
                images.with_name(f"{part}.csv").write_text("\r\n".join(lines), "utf-8-sig")
            else:
                places = {name: list(range(n - 4, n + 1)) for n, (name, _, _) in enumerate(rows)}
                content = {"image_data": np.array(pictures)[:, :84, :84], "class_dict": places}
                images.with_name(f"mini-imagenet-cache-{part}.pkl").write_bytes(
                    pickle.dumps(content)
                )
        return tmp_path

    return write


@pytest.fixture
def generated_datasets(monkeypatch):
    """Each class is a pattern of its own, with noise."""

    def dataset(shape, names):
        rng, labels = np.random.default_rng(0), np.tile(np.arange(len(names)), 40)
        patterns = 200 * (rng.random((len(names), *shape)) < 0.2)
        x = (patterns[labels] + rng.integers(50, size=(len(labels), *shape))).astype(np.uint8)
        cut = 30 * len(names)
        return lambda root: Dataset(x[:cut], labels[:cut], x[cut:], labels[cut:], np.array(names))

    digits = [str(digit) for digit in range(10)]
    monkeypatch.setitem(PUBLIC, "mnist", dataset((1, 28, 28), digits))
    monkeypatch.setitem(PUBLIC, "cifar10", dataset((3, 32, 32), digits))
    monkeypatch.setitem(
        PUBLIC, "omniglot", dataset((1, 28, 28), ["A/1", "A/2", "B/1", "B/2", "B/3"])
    )
