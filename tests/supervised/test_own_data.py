from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from everplay.supervised.data import DataError, arrays, folder


def save(name, picture=None, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    (picture or Image.new("RGB", (9, 9))).save(name, **options)


def photos(*names):
    for name in names:
        save(f"photos/{name}")
    return Path("photos")


def test_images_as_people_keep_them():
    upright = Image.new("RGB", (40, 60), "blue")
    upright.paste("red", (0, 0, 40, 30))
    exif = Image.Exif()
    exif[0x0112] = 6  # as a phone held upright stores it
    save("photos/train/a/1.JPG", upright.rotate(90, expand=True), exif=exif)
    save("photos/train/a/2.png", Image.new("L", (300, 17), 100))
    save("photos/train/a/3.png", Image.new("RGBA", (8, 8), (0, 0, 0, 0)))
    save("photos/train/a/4.png", Image.fromarray(np.full((20, 20), 100 * 257, np.uint16)))
    save("photos/train/a/trip/5.jpeg", Image.new("CMYK", (30, 30), (255, 0, 0, 0)))
    root = photos("train/é/1.gif", "val/a/1.bmp", "val/e\u0301/1.webp", "train/.trash/1.png")
    for stray in ("a/.DS_Store", "a/._1.JPG", "a/Thumbs.db", "notes.txt"):
        Path("photos/train", stray).write_text("no image")
    data = folder.load(root, 16, 0.2)
    assert data.classes.tolist() == ["a", "é"] and data.test_y.tolist() == [0, 1]
    corners = [*data.train_x[:5, :, 0, 0], data.train_x[0, :, -1, 0]]
    expected = [(255, 0, 0), (100,) * 3, (255,) * 3, (100,) * 3, (0, 255, 255), (0, 0, 255)]
    np.testing.assert_allclose(np.array(corners, int), expected, atol=6)


def test_a_class_of_trains_with_linked_subfolders_is_read_whole():
    photos("bus/1.png", "bus/2.png", "train/steam/1.png", "train/diesel/1.png", "../more/1.png")
    Path("photos/bus/more").symlink_to("../../more")
    Path("more/back").symlink_to("../photos/bus")
    data = folder.load(Path("photos"), 8, 0.2)
    assert data.classes.tolist() == ["bus", "train"] and data.train_y.tolist() == [0, 0, 1]


def test_a_changed_folder_is_read_again():
    root = photos(*(f"{name}/{i}.png" for name in ("train", "van") for i in range(5)))
    assert [len(part) for part in folder.load(root, 8, 0.2)] == [8, 8, 2, 2, 2]
    assert len(folder.load(photos("van/new.png"), 8, 0.2).train_x) == 9


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("c/notes.txt", "class folder photos/c has no images"),
        ("b/cut.jpg", "cut.jpg is cut short"),
        ("b/IMG_1.HEIC", "IMG_1.HEIC is cut short, damaged or unreadable"),
    ],
)
def test_a_bad_folder_is_named(extra, words):
    root = photos("a/1.png", "a/2.png", "b/1.png", "b/2.png")
    (root / extra).parent.mkdir(exist_ok=True)
    (root / extra).write_bytes(b"\xff\xd8\xff")
    with pytest.raises(DataError, match=words):
        folder.load(root, 8, 0.2)


def load(**content):
    np.savez("data.npz", **content)
    return arrays.load(Path(), 0.25)


def test_features_are_standardised_by_the_training_set_alone():
    x = np.array([[0, 7], [2000, 7]])
    data = load(X_train=x, y_train=["b", "a"], X_test=x + 1000, y_test=[["a"], ["b"]])
    assert data.train_x.tolist() == [[-1, 0], [1, 0]] and data.test_x[:, 0].tolist() == [0, 2]
    assert data.train_y.tolist() == [1, 0] and data.test_y.tolist() == [0, 1]


def test_bytes_that_are_not_pixels_are_scaled_like_any_features():
    x, y = np.eye(8, dtype=np.uint8), [0, 1] * 4
    assert (load(x=x, y=y, about={}).train_x == load(x=x * 1.0, y=y).train_x).all()


def test_one_pair_of_images_is_split_by_class_with_channels_first():
    x = np.arange(8, dtype=np.uint8).reshape(8, 1, 1, 1) + 200 + np.zeros((4, 5, 3), np.uint8)
    data = load(x=x, y=[10.0, 20] * 4)
    assert data.classes.tolist() == ["10", "20"] and data.test_x.shape == (2, 3, 4, 5)
    assert sorted([*data.train_x[:, 0, 0, 0], *data.test_x[:, 0, 0, 0]]) == list(range(200, 208))


X, Y = np.ones((4, 2)), np.array([0, 0, 1, 1])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"images": X}, "needs the arrays x and y.*It has images"),
        ({"x": X * [[1], [1], [np.nan], [1]], "y": Y}, "row 2 of x has NaN"),
        ({"x": X, "y": Y[:3]}, "one label for each of 4 rows"),
        ({"x": X, "y": Y / 2}, "whole numbers or names, not 0.5"),
        ({"x": X, "y": [0, 0, 0, 1]}, "Class 1 has 1 examples"),
        ({"x": X, "y": Y.astype(object)}, "y holds Python objects"),
        ({"x_train": X, "y_train": Y, "x_test": X, "y_test": [0, 1, 1, 5]}, "label 5 must be in"),
    ],
)
def test_bad_arrays_are_named(content, words):
    with pytest.raises(DataError, match=words):
        load(**content)
