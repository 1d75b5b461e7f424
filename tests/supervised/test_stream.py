import numpy as np
import pytest
from PIL import Image

from everplay.supervised.benchmark import Benchmark
from everplay.supervised.data import Dataset
from everplay.supervised.networks import NETWORKS
from everplay.supervised.stream import Stream

IMAGES = np.random.default_rng(0).integers(1, 256, size=(260, 1, 28, 28), dtype=np.uint8)
LABELS = np.arange(260) % 10
DATA = Dataset(IMAGES[:200], LABELS[:200], IMAGES[200:], LABELS[200:], np.arange(10).astype(str))


def keys(images):
    """Each image's values, whatever their order."""
    return [np.sort(image.ravel()).tobytes() for image in images]


def everything(stream):
    return stream.examples(slice(None))


def scored(stream, task):
    return next(stream.scored(task))[0]


def test_rotations_are_pillows_and_grow_along_the_stream():
    stream = Stream(Benchmark(change="rotations", tasks=20), DATA, 0)
    for number, task in enumerate(stream.tasks):
        angle = float(task.name.split()[0])
        assert 9 * number <= angle <= 9 * (number + 1)
        turned = np.array(Image.fromarray(DATA.test_x[0, 0]).rotate(angle))
        assert (turned == scored(stream, number)[0, 0]).mean() > 0.95  # the name is rounded


def test_a_permutation_is_shared_by_training_testing_and_every_seed():
    benchmark = Benchmark(change="permutations", tasks=3, first_unchanged=True)
    twins = DATA._replace(test_x=DATA.train_x, test_y=DATA.train_y)
    x, _, tasks = everything(Stream(benchmark, twins, 0))
    shown = [scored(Stream(benchmark, twins, 1), task) for task in range(3)]
    assert (shown[0] == DATA.train_x).all() and (shown[1] != shown[2]).mean() > 0.9
    for task in range(3):
        assert sorted(map(bytes, x[tasks == task])) == sorted(map(bytes, shown[task]))


def test_split_tasks_have_their_own_classes_once_in_an_order_that_the_seed_sets():
    streams = [Stream(Benchmark(), DATA, seed, 25) for seed in (0, 1)]
    x, y, tasks = everything(streams[0])
    assert (y // 2 == tasks).all() and len(set(keys(x))) == 125
    assert (y != everything(streams[1])[1]).any()
    assert [streams[0].batch_at(at).stop for at in (0, 20, 25)] == [10, 25, 35]
    with pytest.raises(ValueError, match="has 40 examples to train on"):
        Stream(Benchmark(), DATA, 0, 41)


@pytest.mark.parametrize("change", ["classes", "permutations"])
def test_no_task_trains_on_validation_examples_and_none_is_a_test_example(change):
    stream = Stream(Benchmark(change=change, tasks=4), DATA, 0, validation=True)
    held_out = {key for task in range(4) for key in keys(scored(stream, task))}
    assert held_out and held_out <= set(keys(DATA.train_x)) - set(keys(everything(stream)[0]))


def test_mixing_shows_every_example_once_in_each_epoch():
    stream = Stream(Benchmark(), DATA, 0)
    stream.mix(3)
    x, y, tasks = everything(stream)
    assert stream.ends[-1] == 600 and sorted(keys(x[200:400])) == sorted(keys(DATA.train_x))
    assert len(set(tasks[:40])) == 5 and (y // 2 == tasks).all()


@pytest.mark.parametrize(
    ("name", "shape", "classes", "width", "published"),
    [
        ("mlp", (1, 28, 28), 10, 400, 478_410),
        ("resnet", (3, 32, 32), 10, 20, 1_094_750),
        ("resnet", (3, 84, 84), 100, 20, 1_157_240),
    ],
)
def test_networks_have_as_many_weights_as_the_papers(name, shape, classes, width, published):
    assert sum(p.numel() for p in NETWORKS[name](shape, classes, width).parameters()) == published
