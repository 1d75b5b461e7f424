import numpy as np
import pytest
import torch
from torch import nn

from everplay.replay.batch import Batch, cross_entropy
from everplay.supervised import make_learner
from everplay.supervised.augmentation import augmented, mixed


def varied(image, kind, count=400):
    return augmented(image.expand(count, -1, -1, -1), kind, np.random.default_rng(0))


@pytest.mark.parametrize(("kind", "sides"), [("crop", 1), ("crop_flip", 2)])
def test_crops_are_the_windows_of_the_padded_image_and_each_comes_up(kind, sides):
    image = torch.arange(2 * 8 * 16.0).reshape(2, 8, 16)
    padded = np.pad(image, ((0, 0), (1, 1), (2, 2)), "edge")
    windows = [padded[:, y : y + 8, x : x + 16] for y in range(3) for x in range(5)]
    expected = {w[..., ::step].tobytes() for w in windows for step in (1, -1)[:sides]}
    assert {result.numpy().tobytes() for result in varied(image, kind)} == expected


def test_affine_turns_an_oblong_image_without_shearing_it():
    rows, columns = torch.meshgrid(torch.arange(20.0), torch.arange(60.0), indexing="ij")
    sources = varied(torch.stack((columns, rows)), "affine")
    across, down = (sources[..., y, x] - sources[..., 10, 30] for y, x in ((10, 31), (11, 30)))
    torch.testing.assert_close(down, across.flip(1) * torch.tensor([-1, 1]), atol=1e-3, rtol=0)
    degrees = torch.atan2(across[:, 1], across[:, 0]).rad2deg()
    assert -15.1 < degrees.min() < -14 and 14 < degrees.max() < 15.1


@pytest.mark.parametrize("shape", [(4, 20), (4, 3, 50), (4, 16, 8, 8), (4, 1, 2, 50)])
def test_auto_leaves_all_but_images_alone(shape):
    x = torch.rand(shape)
    assert augmented(x, "auto", np.random.default_rng(0)) is x


def test_the_memory_and_predictions_get_plain_images():
    pixels, seen = np.random.default_rng(0).integers(256, size=(4, 1, 8, 8), dtype=np.uint8), []
    module = nn.Sequential(nn.Flatten(), nn.Linear(64, 2))
    module.register_forward_pre_hook(lambda _, given: seen.append(255 * given[0].numpy()))
    learner = make_learner("er", module, augment="affine", seed=0)
    learner.observe(pixels, [0, 1, 0, 1])
    learner.predict(pixels)
    assert [np.allclose(x, pixels, atol=1e-3) for x in seen[-2:]] == [False, True]
    assert (learner.memories[0].columns["input"][:4] == pixels).all()


def test_a_table_cannot_be_cropped():
    with pytest.raises(ValueError, match=r"augment=crop needs images .* Use augment=none"):
        make_learner("er", nn.Linear(3, 2), augment="crop").observe(np.ones((1, 3)), [0])


def test_a_grid_of_token_ids_is_no_image():
    module, ids = nn.Sequential(nn.Embedding(5, 2), nn.Flatten()), np.ones((1, 1, 8, 8), np.int64)
    with pytest.raises(ValueError, match=r"augment=crop needs images .* not int64"):
        make_learner("er", module, augment="crop").observe(ids, [0])
    given = torch.as_tensor(ids)
    assert augmented(given, "auto", np.random.default_rng(0)) is given


@pytest.mark.parametrize("seed", range(5))
def test_mixups_loss_is_that_of_both_labels_by_their_share_of_the_input(seed):
    rng, rows = np.random.default_rng(seed), torch.eye(12)  # a mixed row shows what it is made of
    labels, outputs = torch.tensor(rng.integers(4, size=12)), torch.tensor(rng.normal(size=(12, 4)))
    masks = torch.tensor(rng.random((12, 4)) < 0.3) | torch.eye(4, dtype=bool)[labels]
    batch = mixed(Batch(cross_entropy, rows, labels, masks), 3, 0.4, rng)
    shares = batch.inputs.double()
    assert batch.inputs[:3].equal(rows[:3]) and 0.6 <= shares.diag().min() < 0.9
    allowed = shares @ masks.double() > 0
    logarithms = outputs.where(allowed, -1e9).log_softmax(1)
    torch.testing.assert_close(batch.loss(outputs, batch), -(shares * logarithms[:, labels]).sum(1))


def test_er_plus_mixes_what_it_replays_but_not_token_ids():
    seen, ids = [], np.arange(10)[:, None]
    for module, x in ((nn.Linear(1, 2), ids * 1.0), (nn.EmbeddingBag(10, 2), ids)):
        module.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
        learner = make_learner("er_plus", module, seed=0, mixup=0.5)
        for _ in range(2):
            learner.observe(x, ids % 2)
        whole = seen[-1] % 1 == 0
        assert whole[:10].all() and whole[10:].all() == (x is ids)
