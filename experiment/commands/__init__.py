"""One module for each command of `everplay`. They import torch only once they need it."""
