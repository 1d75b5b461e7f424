import numpy as np
import pytest
from scipy import stats

from everplay.replay import ClassBalanced, Column, Fifo, Memory, RecentAndReservoir, Reservoir
from everplay.replay.draws import draw


def memory(capacity, eviction, seed=0):
    return Memory(capacity, {"x": Column(np.int64)}, eviction, np.random.default_rng(seed))


def stored(memory):
    return memory.columns["x"][: len(memory)]


def how_often_kept(eviction, batch, stream=60, trials=1500):
    counts, one = np.zeros(stream), memory(10, eviction)
    for _ in range(trials):
        one.clear()
        for start in range(0, stream, batch):
            one.add({"x": np.arange(start, min(start + batch, stream))})
        assert len(set(stored(one))) == 10
        counts[stored(one)] += 1
    return counts


@pytest.mark.parametrize("batch", [1, 7, 60])
def test_every_item_is_equally_likely_to_be_in_the_reservoir(batch):
    assert stats.chisquare(how_often_kept(Reservoir(), batch)).pvalue > 0.01


def test_the_second_item_replaces_the_first_half_of_the_time():
    one, kept = memory(1, Reservoir()), 0
    for _ in range(4000):
        one.clear()
        one.add({"x": np.arange(2)})
        kept += stored(one)[0]
    assert stats.binomtest(int(kept), 4000).pvalue > 0.01


def test_a_mixed_memory_has_the_newest_rows_and_a_reservoir_of_the_rest():
    counts = how_often_kept(RecentAndReservoir(0.3), 1)
    assert (counts[-3:] == 1500).all() and stats.chisquare(counts[:-3]).pvalue > 0.01


@pytest.mark.parametrize("seed", range(20))
def test_fifo_keeps_the_newest_rows_however_they_arrive(seed):
    rng = np.random.default_rng(seed)
    fifo, count = memory(int(rng.integers(1, 50)), Fifo()), 0
    for size in rng.integers(0, 200, 6):
        if size % 2:
            fifo.stage({"x": np.arange(count, count + size)})
        else:
            for value in range(count, count + size):
                fifo.stage_row({"x": value})
        assert fifo.rows(fifo.incoming())["x"].tolist() == list(range(count, count + size))
        fifo.commit()
        count += size
        assert sorted(stored(fifo)) == list(range(count))[-fifo.capacity :]


def test_an_added_column_is_reset_when_its_slot_is_overwritten():
    fifo = memory(2, Fifo())
    fifo.add({"x": np.arange(2)})
    fifo.add_columns({"best": Column(np.float32, default=np.inf)})
    fifo.columns["best"][:2] = 1
    fifo.add({"x": np.array([2])})
    assert fifo.columns["best"][:2].tolist() == [np.inf, 1]


def test_a_restored_memory_goes_on_as_the_original_does():
    original, restored = memory(5, Reservoir()), memory(5, Reservoir(), seed=1)
    original.add({"x": np.arange(20)})
    original.stage({"x": np.array([20, 21])})
    restored.load_state_dict(original.state_dict())
    for one in (original, restored):
        one.add({"x": np.arange(22, 60)})
    assert stored(original).tolist() == stored(restored).tolist()


def test_refuses_what_it_cannot_hold():
    with pytest.raises(ValueError, match="at least 1 slot"):
        memory(0, Fifo())
    with pytest.raises(ValueError, match=r"needs 8,000,000\.0 GB"):
        memory(10**15, Fifo())
    with pytest.raises(ValueError, match="equally long columns"):
        memory(2, Fifo()).add({"y": np.arange(2)})


@pytest.mark.parametrize("distinct", [False, True])
def test_draws_are_uniform_in_every_position(distinct):
    rng = np.random.default_rng(0)
    drawn = np.array([draw(rng, 9, 6, distinct) for _ in range(5000)])
    for position in drawn.T:
        assert stats.chisquare(np.bincount(position, minlength=9)).pvalue > 0.001
    assert all(len(set(row)) == 6 for row in drawn) == distinct
    assert len(draw(rng, 3, 6, distinct)) == 3 and len(draw(rng, 0, 6, distinct)) == 0


def test_a_column_that_a_method_added_comes_back_with_its_default():
    first, second = (
        Memory(4, {"x": Column(np.int64)}, Fifo(), np.random.default_rng(0)) for _ in range(2)
    )
    first.add_columns({"age": Column(np.float32, default=7)})
    first.add({"x": np.array([1]), "age": np.array([2])})
    second.load_state_dict(first.state_dict())
    second.add({"x": np.array([3])})
    assert second.rows(np.arange(2))["age"].tolist() == [2, 7]


def balanced(capacity, seed=0):
    columns = {"x": Column(np.int64), "label": Column(np.int64)}
    return Memory(capacity, columns, ClassBalanced(), np.random.default_rng(seed))


@pytest.mark.parametrize("seed", range(20))
def test_a_balanced_memory_starves_no_class_for_a_commoner_one(seed):
    rng = np.random.default_rng(seed)
    one, labels = balanced(int(rng.integers(1, 40)), seed), rng.geometric(0.4, 300) - 1
    labels = np.sort(labels) if seed % 2 else labels
    one.add({"x": np.arange(300), "label": labels})
    assert len(set(stored(one))) == one.capacity
    met = np.bincount(labels)
    kept = np.bincount(labels[stored(one)], minlength=len(met))
    assert (kept >= np.minimum(met, kept.max() - 1)).all()


def test_each_class_of_a_balanced_memory_is_a_uniform_sample():
    one, counts, labels = balanced(10), np.zeros(60), np.arange(60) // 30
    for _ in range(1000):
        one.clear()
        one.add({"x": np.arange(60), "label": labels})
        counts[stored(one)] += 1
    assert counts[:30].sum() == counts[30:].sum() and stats.chisquare(counts).pvalue > 0.01
