"""Each public dataset in each of its layouts, from generated files and from the real ones."""

import gzip
import hashlib
import io
import lzma
import os
import pickle
import struct
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from everplay.supervised.data import DataError, cache, cifar10, load_dataset, mnist, omniglot

RNG = np.random.default_rng(0)
DIGITS = RNG.integers(256, size=(2, 12, 28, 28), dtype=np.uint8)
LABELS = RNG.integers(10, size=(6, 12), dtype=np.uint8)
PHOTOS = RNG.integers(256, size=(6, 12, 3072), dtype=np.uint8)


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def cached():
    return [path for path in cache.cache_folder().glob("decoded/*") if path.is_dir()]


@pytest.fixture
def digit_files(monkeypatch):
    """A small MNIST: each file's unpacked bytes, by name."""
    files, table = {}, {}
    for name, array in zip(mnist.FILES, (DIGITS[0], LABELS[0], DIGITS[1], LABELS[1]), strict=True):
        header = struct.pack(f">xxBB{array.ndim}I", 8, array.ndim, *array.shape)
        files[name] = header + array.tobytes()
        table[name] = hashlib.md5(gzip.compress(files[name], mtime=0)).hexdigest(), array.shape
    monkeypatch.setattr(mnist, "FILES", table)
    return files


@pytest.fixture
def server(digit_files, monkeypatch, tmp_path):
    for name, content in digit_files.items():
        write(f"site/mirror/{name}.gz", gzip.compress(content, mtime=0))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.setattr(mnist, "SITES", (f"{address}/gone/", f"{address}/mirror/"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield httpd
        httpd.shutdown()


def assert_digits(data):
    assert (data.train_x[:, 0] == DIGITS[0]).all() and (data.test_x[:, 0] == DIGITS[1]).all()
    assert (data.train_y == LABELS[0]).all() and (data.test_y == LABELS[1]).all()


@pytest.mark.parametrize("place", ["MNIST/raw/{}.gz", "MNIST/raw/{}", "{}.gz", "{}"])
def test_mnist_layouts(digit_files, place):
    for name, content in digit_files.items():
        write(
            Path("é=, x", place.format(name)), gzip.compress(content) if "gz" in place else content
        )
    assert_digits(load_dataset("mnist", "é=, x"))


def test_a_download_tries_the_mirror_and_is_then_kept(server, monkeypatch, capsys):
    monkeypatch.delenv("EVERPLAY_DATA", raising=False)
    assert_digits(load_dataset("mnist"))
    assert "100%" in capsys.readouterr().err
    monkeypatch.setattr(mnist, "SITES", ())
    assert_digits(load_dataset("mnist"))


def test_a_cut_off_download_is_named_and_not_kept(server):
    os.truncate("site/mirror/t10k-images-idx3-ubyte.gz", 100)
    with pytest.raises(DataError, match=r"t10k-images-idx3-ubyte.gz \(it arrived cut short"):
        load_dataset("mnist", "data")
    kept = [path.name for path in Path("data").rglob("[!.]*") if path.is_file()]
    assert len(kept) == 2 and all(name.startswith("train") for name in kept) and not cached()


def test_offline_it_says_which_file_to_put_where(server, tmp_path):
    server.shutdown(), server.server_close()
    with pytest.raises(DataError) as error:
        load_dataset("mnist", "data")
    assert f"train-images-idx3-ubyte.gz and put it in {tmp_path}/data/MNIST/raw" in str(error.value)


@pytest.mark.parametrize("damage", [lambda b: b[:-5], lambda b: b"<html>", lambda b: b[:-1] + b"c"])
def test_a_damaged_file_is_named_and_never_cached(digit_files, damage):
    for name, content in digit_files.items():
        write(name, damage(content) if "t10k-labels" in name else content)
    with pytest.raises(DataError, match="t10k-labels-idx1-ubyte is cut short, damaged"):
        load_dataset("mnist", ".")
    assert not cached()


def test_parallel_loads_decode_once_and_a_damaged_cache_is_made_again(digit_files, monkeypatch):
    for name, content in digit_files.items():
        write(name, content)
    reads, read = [], mnist._read
    monkeypatch.setattr(mnist, "_read", lambda *given: reads.append(given) or read(*given))
    with ThreadPoolExecutor(4) as threads:
        assert len(list(map(assert_digits, threads.map(load_dataset, ["mnist"] * 4, "....")))) == 4
    assert len(reads) == len(digit_files)
    os.truncate(cached()[0] / "test_x.npy", 1000)
    assert_digits(load_dataset("mnist", "."))


def cifar_files(pickled):
    for name, images, labels in zip(cifar10.BATCHES, PHOTOS, LABELS, strict=True):
        if pickled:
            batch = {b"data": images, b"labels": labels.tolist()}
            yield f"cifar-10-batches-py/{name}", pickle.dumps(batch, 2)
        else:
            yield f"cifar-10-batches-bin/{name}.bin", np.c_[labels, images].tobytes()


@pytest.mark.parametrize("layout", ["binary", "xz", "pickles", "binary.tar.gz", "python.tar.gz"])
def test_cifar_layouts(layout, monkeypatch):
    monkeypatch.setattr(cifar10, "PER_BATCH", 12)
    for name, content in cifar_files(layout.startswith("p")):
        write(*((f"{name}.xz", lzma.compress(content)) if layout == "xz" else (name, content)))
    if packed := "tar" in layout:
        Path("packed").mkdir()
        with tarfile.open(f"packed/cifar-10-{layout}", "w:gz") as archive:
            archive.add(Path(name).parent)
    data = load_dataset("cifar10", "packed" if packed else ".")
    assert data.train_x[13, 2, 1, 5] == PHOTOS[1, 1, 2 * 1024 + 32 + 5]
    assert (data.train_y == LABELS[:5].ravel()).all() and (data.test_y == LABELS[5]).all()
    assert data.test_x.tobytes() == PHOTOS[5].tobytes()


def test_a_pickle_that_is_not_plain_data_is_refused(monkeypatch):
    monkeypatch.setattr(cifar10, "PER_BATCH", 12)
    for name, content in cifar_files(pickled=True):
        write(name, content)
    write(name, pickle.dumps({"data": Path("anything")}))
    with pytest.raises(DataError, match=r"test_batch .* holds pathlib.*not plain data"):
        load_dataset("cifar10", ".")


@pytest.mark.parametrize("zipped", [True, False])
def test_omniglot_layouts(zipped, monkeypatch):
    monkeypatch.setattr(omniglot, "PARTS", dict.fromkeys(omniglot.PARTS, ("", 2)))
    drawing = io.BytesIO()
    Image.fromarray(np.arange(105)[None].repeat(105, 0) > 30).save(drawing, "png")
    for part, alphabet in zip(omniglot.PARTS, ("Latin", "Glagolitic"), strict=True):
        names = [f"{part}/{alphabet}/character0{i % 2 + 1}/07_{i}.png" for i in range(40)]
        for name in [*names, names[0].replace("07_", "._07_")]:
            if zipped:
                with zipfile.ZipFile(f"{part}.zip", "a") as archive:
                    archive.writestr(name, drawing.getvalue())
            else:
                write(f"omniglot-py/{name}", drawing.getvalue())
    data = load_dataset("omniglot", ".")
    assert data.classes[[0, 3]].tolist() == ["Glagolitic/character01", "Latin/character02"]
    assert np.bincount(data.train_y).tolist() == [18] * 4 and data.test_x.shape == (8, 1, 28, 28)
    assert data.train_x[0, 0, 0, [0, -1]].tolist() == [255, 0]


@pytest.mark.parametrize("layout", ["lists", "pickles"])
def test_mini_imagenet_layouts(layout, mini_imagenet):
    data = load_dataset("mini_imagenet", mini_imagenet(layout))
    assert data.classes[[0, 64, 80]].tolist() == ["n5000", "n3000", "n4000"]
    assert data.train_x.shape == (400, 3, 84, 84) and (data.test_y == np.arange(100)).all()
    assert data.test_x[70, :, 42, 42].tolist() == pytest.approx([70, 200, 0], abs=3)


def test_a_missing_mini_imagenet_image_is_named(mini_imagenet):
    root = mini_imagenet("lists")
    next(root.rglob("n30033.jpg")).unlink()
    with pytest.raises(DataError, match=r"n30033\.jpg"):
        load_dataset("mini_imagenet", root)


def test_the_real_mnist(real_data):
    data = load_dataset("mnist", real_data)
    assert data.train_y[:5].tolist() == [5, 0, 4, 1, 9] and data.test_y[:3].tolist() == [7, 2, 1]
    assert data.train_x.mean() / 255 == pytest.approx(0.1307, abs=1e-4)
