import copy
import hashlib
import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from everplay.replay import Batch, cross_entropy, huber, make_engine, squared_error
from everplay.replay.engines import CompiledEngine, TorchEngine, kernels
from everplay.replay.engines.losses import binary_cross_entropy, soft_cross_entropy

both_engines = pytest.mark.parametrize("engine", ["compiled", "torch"])


def network(*widths):
    layers = [(nn.Linear(a, b), nn.ReLU()) for a, b in itertools.pairwise(widths)]
    return nn.Sequential(*list(itertools.chain(*layers))[:-1])


def random_batch(rng, inputs, outputs):
    """Its size and its share of zeros decide which kernels run."""
    rows, dense = rng.choice([1, 1, 2, 5, 6, 7, 16, 17, 97, 200, 385]), rng.choice([0.05, 0.7, 1])
    x = (rng.normal(size=(rows, inputs)) * (rng.random((rows, inputs)) < dense)).astype("f")
    labels = rng.integers(outputs, size=rows)
    mask = (rng.random((rows, outputs)) < 0.5) | np.eye(outputs, dtype=bool)[labels]
    odds = mask * rng.random(mask.shape)
    odds = np.where(mask, odds / odds.sum(1, keepdims=True), -1).astype("f")
    batch = [
        Batch(soft_cross_entropy, x, None, odds),
        Batch(cross_entropy, x, labels),
        Batch(cross_entropy, x, labels, mask),
        Batch(huber, x, labels, 2 * rng.normal(size=rows).astype("f")),
        Batch(squared_error, x, None, rng.normal(size=(rows, outputs)).astype("f")),
        Batch(
            binary_cross_entropy, x, None, np.where(mask, rng.random(mask.shape), -1).astype("f")
        ),
    ][rng.integers(6)]
    return batch._replace(weights=rng.random(rows).astype("f")) if rng.random() < 0.5 else batch


def on(engine, batch):
    return Batch(
        batch.loss, *(None if part is None else engine.asarray(part) for part in batch[1:])
    )


def same_weights(a, b, tolerance=0.0):
    pairs = zip(a.parameters(), b.parameters(), strict=True)
    return all(torch.allclose(x, y, rtol=0, atol=tolerance) for x, y in pairs)


@pytest.mark.parametrize("seed", range(60))
def test_the_engines_agree_on_any_shape(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    widths = rng.choice(
        [1, 3, 15, 16, 17, 33, 64, 65, 100, 130, 256, 300], rng.integers(2, 6)
    ).tolist()
    first = network(*widths)
    nets, results = (first, copy.deepcopy(first)), []
    batches = [random_batch(rng, widths[0], widths[-1]) for _ in range(4)]
    for net, name in zip(nets, ("compiled", "torch"), strict=True):
        adam = torch.optim.Adam(net.parameters(), 0.01, (0.8, 0.9), eps=1e-3)
        optimizer = adam if seed % 2 else torch.optim.SGD(net.parameters(), 0.03)
        engine = make_engine(net, optimizer, engine=name, max_norm=[0.5, np.inf][seed % 3 == 0])
        a, b, c, d = (on(engine, batch) for batch in batches)
        start = engine.snapshot()
        engine.apply(engine.gradient(a, b))
        engine.step_each(c.part(slice(12)))
        losses = [engine.loss]
        engine.step(d, a)
        engine.step(b, plus=engine.gradient(c))
        losses.append(engine.loss)
        engine.apply(0.5 * engine.gradient(d))
        engine.move_toward(start, 0.25)
        engine.shrink(0.1)
        ahead = engine.stepped(engine.gradient(a), 0.1)
        arrays = (
            engine.outputs(b.inputs),
            engine.outputs(b.inputs, ahead),
            engine.max_outputs(c.inputs),
        )
        results.append(
            [*map(engine.to_numpy, arrays), engine.losses(d), engine.losses(d, ahead), losses]
        )
    assert same_weights(*nets, 2e-5)
    for compiled, eager in zip(*results, strict=True):
        np.testing.assert_allclose(compiled, eager, rtol=1e-5, atol=1e-4)


@both_engines
def test_adam_and_clipping_equal_torchs_own_across_outside_changes(engine):
    torch.manual_seed(0)
    net = network(4, 20, 3)
    plain = copy.deepcopy(net)
    optimizers = [torch.optim.Adam(one.parameters(), 0.01) for one in (net, plain)]
    engine = make_engine(net, optimizers[0], engine=engine, max_norm=0.1)
    disturbances = [
        lambda: net.load_state_dict(copy.deepcopy(net.state_dict()), assign=False),
        lambda: optimizers[0].load_state_dict(copy.deepcopy(optimizers[0].state_dict())),
        lambda: net.double().float(),
        engine.release,
    ]
    for disturb in disturbances * 2:
        x, y = torch.randn(6, 4), torch.randint(3, (6,))
        engine.apply(engine.gradient(on(engine, Batch(cross_entropy, x.numpy(), y.numpy()))))
        optimizers[1].zero_grad()
        nn.functional.cross_entropy(plain(x), y).backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 0.1)
        optimizers[1].step()
        assert same_weights(net, plain, 1e-6)
        disturb()
        engine.attach()


@both_engines
@pytest.mark.parametrize("operation", ["gradient", "step_each"])
def test_nan_is_reported_before_it_reaches_the_weights(engine, operation):
    net = network(20, 32, 32, 2)
    before = copy.deepcopy(net)
    engine = make_engine(net, torch.optim.SGD(net.parameters(), 0.1), engine=engine)
    for place in (3, 18):  # in the vectorised part of a row, and in its tail
        x = np.ones((1, 20), "f")
        x[0, place] = np.nan
        with pytest.raises(FloatingPointError):
            getattr(engine, operation)(on(engine, Batch(huber, x, np.array([0]), np.ones(1, "f"))))
    assert same_weights(net, before)


@pytest.mark.parametrize(
    "batch",
    [
        Batch(cross_entropy, np.ones((2, 4), "f"), np.array([0, 3])),
        Batch(cross_entropy, np.ones((2, 4), "f"), np.array([0, -1])),
        Batch(cross_entropy, np.ones((2, 4), "f"), np.array([0])),
        Batch(cross_entropy, np.ones((2, 5), "f"), np.array([0, 1])),
        Batch(huber, np.ones((2, 4), "f"), np.array([0, 1]), np.ones(1, "f")),
        Batch(squared_error, np.ones((2, 4), "f"), None, np.ones((2, 2), "f")),
    ],
)
def test_kernels_never_see_a_bad_shape_or_label(batch):
    net = network(4, 3)
    before = copy.deepcopy(net)
    with pytest.raises(ValueError, match=r"label|shape"):
        make_engine(net, torch.optim.SGD(net.parameters(), 0.1)).step_each(batch)
    assert same_weights(net, before)


def unusual_networks():
    hooked, frozen, tied = network(4, 4, 4), network(4, 4, 4), network(4, 4, 4)
    hooked[0].register_forward_hook(lambda *_: None)
    frozen[0].weight.requires_grad_(False)
    tied[2].weight = tied[0].weight
    others = [(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)), (nn.Linear(4, 4, bias=False),)]
    return [hooked, frozen, tied, network(4, 4).double(), *(nn.Sequential(*o) for o in others)]


@pytest.mark.parametrize("net", unusual_networks())
def test_unusual_networks_go_to_torch(net):
    assert isinstance(make_engine(net), TorchEngine)
    with pytest.raises(ValueError, match="engine=compiled is not possible, because"):
        make_engine(net, engine="compiled")


def test_plain_networks_are_compiled_unless_the_optimiser_is_unusual():
    net = nn.Sequential(nn.Flatten(), *network(4, 4, 2))
    engine = make_engine(net, torch.optim.Adam(net.parameters()))
    x = torch.randn(3, 2, 2)
    assert isinstance(engine, CompiledEngine)
    np.testing.assert_allclose(engine.outputs(x.numpy()), net(x).detach(), atol=1e-6)
    for optimizer in (torch.optim.RMSprop, lambda p: torch.optim.SGD(p, momentum=0.9)):
        assert isinstance(make_engine(net, optimizer(net.parameters())), TorchEngine)


def test_torch_engine_trains_channels_last_and_leaves_frozen_weights_alone():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 2, 3), nn.Flatten())
    net[0].bias.requires_grad_(False)
    plain = copy.deepcopy(net)
    net.to(memory_format=torch.channels_last)
    engine = make_engine(net, torch.optim.SGD(net.parameters(), 0.1))
    batch = Batch(cross_entropy, torch.randn(5, 3, 5, 5), torch.randint(2, (5,)))
    expected = engine.outputs(batch.inputs, engine.stepped(engine.gradient(batch), 0.1))
    torch.testing.assert_close(engine.imagined(batch, 0.1)(batch.inputs), expected)
    engine.apply(engine.gradient(batch))
    nn.functional.cross_entropy(plain(batch.inputs), batch.labels).backward()
    torch.optim.SGD(plain.parameters(), 0.1).step()
    assert same_weights(net, plain, 1e-6) and torch.allclose(expected, net(batch.inputs), atol=1e-6)


def test_dropout_follows_the_engines_own_generator():
    net = nn.Sequential(nn.Linear(4, 50), nn.Dropout(), nn.Linear(50, 2))
    batch = Batch(cross_entropy, torch.ones(1, 4), torch.tensor([0]))
    state = torch.get_rng_state()
    engines = [make_engine(net, rng=np.random.default_rng(0)) for _ in range(2)]
    first, second = ([engine.losses(batch).item() for _ in range(2)] for engine in engines)
    assert first == second and first[0] != first[1] and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("seed", range(10))
def test_nothing_that_the_compiled_engine_saw_before_changes_a_bit(seed):
    """A resumed run starts with clean scratch, and must go on exactly as the first."""
    rng = np.random.default_rng(seed)
    widths = rng.choice([3, 16, 33, 100], 4).tolist()
    first = network(*widths)
    nets = first, copy.deepcopy(first)
    used, fresh = (make_engine(net, torch.optim.SGD(net.parameters(), 0.01)) for net in nets)
    used.gradient(*(random_batch(rng, widths[0], widths[-1]) for _ in range(2)))
    with pytest.raises(FloatingPointError):
        used.step(Batch(cross_entropy, np.full((96, widths[0]), np.nan, "f"), np.zeros(96, int)))
    for _ in range(5):
        batches = [random_batch(rng, widths[0], widths[-1]) for _ in range(2)]
        for engine in (used, fresh):
            engine.step(*batches)
            engine.step_each(batches[0])
    assert same_weights(*nets)


def test_editing_what_the_kernels_call_invalidates_their_cache():
    names = "dense", "lanes", "layout", "losses", "passes", "sparse"
    source = "".join(Path(kernels.__file__).with_stem(name).read_text("utf-8") for name in names)
    assert hashlib.sha256(source.encode()).hexdigest()[:12] == kernels.SOURCES_DIGEST
