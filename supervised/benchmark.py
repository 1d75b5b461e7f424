"""A benchmark's settings, and the data and network that they name. Values are in configs/."""

from dataclasses import dataclass
from pathlib import Path

from torch import nn

from everplay.replay.checks import check_choice, check_numbers, number
from everplay.replay.seeding import seeded
from everplay.supervised.data import PUBLIC, DataError, Dataset, arrays, folder, load_dataset
from everplay.supervised.networks import NETWORKS

OWN_DATA = ("folder", "arrays")


@dataclass
class Benchmark:
    """See docs/streams.md. `task_seed` draws all that the runs of a benchmark share."""

    name: str = ""
    dataset: str = "mnist"
    change: str = "classes"
    tasks: int | None = number(None, 1, 1000)
    classes_per_task: int = number(2, 1)
    first_unchanged: bool = False
    heads: bool = False
    batch_size: int = number(10, 1)
    network: str = "mlp"
    width: int = number(400, 1)
    black: float = number(0.0, -1, 0)
    validation_share: float = number(0.05, 0, 0.5, above=True)
    always_hold_out: bool = False
    task_seed: int = number(0, 0)
    test_share: float = number(0.2, 0, 0.9, above=True)
    image_size: int = number(32, 1, 1024)
    data_checksum: str | None = None  # of the user's own data, filled in by the run

    def __post_init__(self) -> None:
        check_numbers(self)
        check_choice("dataset", self.dataset, (*PUBLIC, *OWN_DATA))
        check_choice("change", self.change, ("classes", "alphabets", "rotations", "permutations"))
        check_choice("network", self.network, NETWORKS)

    @property
    def classes_recur(self) -> bool:
        return self.change in ("rotations", "permutations")

    def load(self, data_dir: str | None) -> Dataset:
        if self.dataset in PUBLIC:
            return load_dataset(self.dataset, data_dir)
        if data_dir is None:
            raise DataError(f"benchmark={self.name} needs data_dir=, the path of your data.")
        if self.dataset == "folder":
            return folder.load(Path(data_dir), self.image_size, self.test_share)
        return arrays.load(Path(data_dir), self.test_share)

    def build_network(self, data: Dataset, seed: int, shares: int = 1) -> nn.Module:
        """An MLP gets one of `shares` equal parts of the width."""
        width = max(self.width // shares, 1) if "mlp" in self.network else self.width
        with seeded(seed):
            return NETWORKS[self.network](data.train_x.shape[1:], len(data.classes), width)
