"""`python train.py …` is `everplay train …`."""

import sys

from everplay.experiment.cli import main

__all__ = ["main"]

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
