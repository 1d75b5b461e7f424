"""Generative and compressed replay, against plain autograd and torch.distributions."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Bernoulli, Categorical, Normal, kl_divergence
from torch.nn.functional import cross_entropy

from everplay.supervised import make_learner
from everplay.supervised.autoencoders import VAE, Autoencoder
from everplay.supervised.networks import gated_mlp

RATE = 0.1
PATTERNS = np.kron(np.eye(4).reshape(4, 1, 2, 2), np.ones((4, 4)))  # one bright quarter each


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.Tanh(), nn.Linear(16, 4))


def batch(task, seed=0):
    y = 2 * task + np.arange(6) % 2
    x = 0.8 * PATTERNS[y] + 0.2 * np.random.default_rng(seed).random((6, 1, 8, 8))
    return torch.tensor(x, dtype=torch.float32), torch.tensor(y), task


def build(name, seed=0, **settings):
    small = {"iterations": 1, "latents": 4, "width": 32} if name.startswith("gen") else {}
    settings = small | {"learning_rate": RATE, "replayed": 12} | settings
    return make_learner(name, network(), seed=seed, **settings)


def trained(learner, tasks, count):
    for task in tasks:
        for seed in range(count):
            learner.observe(*batch(task, seed))
    return learner


def stepped(net, loss):
    after = copy.deepcopy(net)
    parts = torch.autograd.grad(loss, list(net.parameters()))
    for weights, part in zip(after.parameters(), parts, strict=True):
        weights.data -= RATE * part
    return after


def retrieved(learner, *incoming):
    groups = {}
    learner.on_retrieval = groups.__setitem__
    learner.observe(*incoming)
    return groups


def assert_same(a, b, atol=1e-5):
    torch.testing.assert_close(a.state_dict(), b.state_dict(), atol=atol, rtol=0)


def test_the_networks_have_the_papers_sizes():
    networks = gated_mlp((1, 28, 28), 10, 400), Autoencoder((3, 32, 32))
    assert [sum(p.numel() for p in net.parameters()) for net in networks] == [636_020, 44_160]
    assert networks[1].encode(torch.rand(2, 3, 32, 32)).shape == (2, 20, 4, 4)


def test_the_vaes_terms_are_the_negative_elbo():
    vae, x = VAE((1, 8, 8), 4, 2, 16, 0), batch(0)[0]
    mean, variance = vae.posterior(x)
    posterior = Normal(mean, variance.sqrt())
    torch.manual_seed(1)
    likelihood = Bernoulli(vae.decode(posterior.rsample()), validate_args=False).log_prob(x)
    expected = -likelihood.sum((1, 2, 3)), kl_divergence(posterior, Normal(0, 1)).sum(1)
    torch.manual_seed(1)
    torch.testing.assert_close(vae(x), torch.stack(expected, 1))


@pytest.mark.parametrize("name", ["gen", "gen_mir"])
def test_generated_images_are_labelled_by_the_last_tasks_classifier(name):
    learner = trained(build(name, replay_weight=2.5), [0], 3)
    teacher = copy.deepcopy(learner.module)
    net, (x, y, _) = copy.deepcopy(trained(learner, [1], 2).module), batch(1)
    replayed = retrieved(learner, x, y, 1)["for the classifier"]
    old = cross_entropy(net(replayed), teacher(replayed).softmax(1).detach())
    assert_same(learner.module, stepped(net, cross_entropy(net(x), y) + 2.5 * old))


@pytest.mark.parametrize("term", ["kl_weight", "entropy_weight", "diversity_weight", "elbo_weight"])
def test_each_term_of_the_search_raises_what_it_names(term):
    off = dict.fromkeys(["kl_weight", "entropy_weight", "diversity_weight", "elbo_weight"], 0)
    (x, y, _), measures = batch(1), []
    for weight in (0, 0.5):
        learner = trained(build("gen_mir", **off | {term: weight}, replayed=200), [0], 60)
        net, vae = copy.deepcopy(learner.module), copy.deepcopy(learner.coder)
        for_generator, images = retrieved(learner, x, y, 1).values()
        virtual = stepped(net, cross_entropy(net(x), y))
        old, new = (Categorical(logits=each(images)) for each in (net, virtual))
        torch.manual_seed(0)
        virtual_vae = stepped(vae, vae(x)[:, 0].mean())
        measure = {
            "kl_weight": kl_divergence(old, new),
            "entropy_weight": -old.entropy(),
            "diversity_weight": images.var(0),
            "elbo_weight": (virtual_vae(for_generator) - vae(for_generator)).sum(1),
        }
        measures.append(measure[term].mean())
    assert measures[1] > measures[0]


@pytest.mark.parametrize("variant", ["paper", "code"])
def test_only_in_the_papers_variant_does_the_incoming_batch_steer_the_search(variant):
    def images(seed):
        learner = trained(build("gen_mir", variant=variant), [0, 1], 3)
        return retrieved(learner, *batch(1, seed)).values()

    pairs = zip(images(0), images(1), strict=True)
    assert [a.equal(b) for a, b in pairs] == [variant == "code"] * 2


@pytest.mark.parametrize("name", ["gen", "gen_mir", "ae_random", "ae_mir"])
def test_the_first_classes_are_remembered(name):
    learner = trained(build(name, iterations=3), [0, 1], 60)
    for task in (0, 1):
        assert learner.predict(batch(task, 99)[0]).equal(batch(task)[1])


@pytest.mark.parametrize("autoencode", [True, False])
def test_stored_latents_are_decoded_and_trained_on_with_their_labels(autoencode):
    learner = trained(build("ae_random", autoencode_incoming=autoencode), [0], 1)
    net, old, (x, y, _) = copy.deepcopy(learner.module), copy.deepcopy(learner.coder), batch(1)
    replayed = retrieved(learner, x, y, 1)["replayed"].detach()
    decoded = old.eval().decode(old.encode(batch(0)[0]))
    distances, sources = (replayed[:, None] - decoded).flatten(2).norm(dim=2).min(1)
    assert distances.max() < 1e-3 and sorted(sources.tolist()) == list(range(6))
    shown = learner.coder.eval().decode(learner.coder.encode(x)).detach() if autoencode else x
    loss = cross_entropy(net(torch.cat((shown, replayed))), torch.cat((y, batch(0)[1][sources])))
    assert_same(learner.module, stepped(net, loss))


def test_ae_mir_replays_the_latents_nearest_to_those_that_it_finds():
    learner = trained(build("ae_mir", neighbours=1, replayed=6), [0], 30)
    net, old, (x, y, _) = copy.deepcopy(learner.module), copy.deepcopy(learner.coder), batch(1)
    stored = torch.tensor(learner.memory.columns["latent"][:180]).float()
    latents = old.eval().encode(x).detach().requires_grad_()
    virtual = stepped(net, cross_entropy(net(x), y))
    before, after = (Categorical(logits=each(old.decode(latents))) for each in (net, virtual))
    gain = 20 * kl_divergence(before, after) - before.entropy() - after.entropy()
    found = latents + 10 * torch.autograd.grad(gain.sum(), latents)[0]
    nearest = (found[:, None] - stored).flatten(2).norm(dim=2).argmin(1)
    torch.testing.assert_close(retrieved(learner, x, y, 1)["replayed"], old.decode(stored[nearest]))


def test_stored_bytes_count_the_latents_and_the_autoencoder():
    latents, images = (trained(build(name), [0], 2) for name in ("ae_random", "er"))
    weights = sum(p.numel() for p in latents.coder.parameters())
    assert (latents.stored_bytes, images.stored_bytes) == (12 * 20 * 2 + 4 * weights, 12 * 64 * 4)


def test_a_preview_trains_the_autoencoder_alone():
    learner, x = build("ae_random"), batch(0)[0]
    errors = []
    for _ in range(30):
        learner.preview(*batch(0))
        errors.append(copy.deepcopy(learner.coder).train()(x).mean())
    assert errors[-1] < errors[0] / 2 and not learner.memories
    assert_same(learner.module, network(), atol=0)


@pytest.mark.parametrize("before", [[], [0], [0, 1]])
@pytest.mark.parametrize("name", ["gen", "gen_mir", "ae_random", "ae_mir"])
def test_a_saved_state_carries_on_exactly(name, before):
    settings = {"variant": "code"} if name == "gen_mir" else {}  # it has the more to save
    first, second = trained(build(name, **settings), before, 3), build(name, 5, **settings)
    torch.save(first.state_dict(), "state.pt")
    second.load_state_dict(torch.load("state.pt", weights_only=True))
    for learner in (first, second):
        trained(learner, [1, 0], 2)
    assert_same(first.module, second.module, atol=0)
    assert_same(first.coder, second.coder, atol=0)


@pytest.mark.parametrize(
    ("name", "x", "words"),
    [
        ("gen", 2 * PATTERNS, "values from 0 to 1, not 0 to 2"),
        ("ae_mir", PATTERNS.reshape(4, 64), r"needs images as \(rows, channels"),
        ("ae_random", PATTERNS.reshape(4, 8, 8, 1), "with 1 or 3 channels"),
    ],
)
def test_inputs_that_cannot_be_decoded_are_refused(name, x, words):
    with pytest.raises(ValueError, match=words):
        build(name).observe(x, [0, 1, 2, 3], 0)


def test_the_gated_classifier_multiplies_values_by_their_gates():
    net, x = gated_mlp((1, 8, 8), 6, 16).eval(), batch(0)[0]
    hidden = net[1](x.flatten(1))
    outputs = net[5](hidden[:, :16].relu() * hidden[:, 16:].sigmoid())
    torch.testing.assert_close(net(x), outputs[:, :6] * outputs[:, 6:].sigmoid())
