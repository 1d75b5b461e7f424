"""TensorBoard names for curves that come one per task."""

import re
from collections.abc import Sequence
from typing import Any


def task_tags(group: str, names: Sequence[str]) -> list[str]:
    """Numbered, so that they sort in order and stay distinct when SB3's console cuts them short."""
    digits = len(str(len(names)))
    plain = [re.sub(r"[^\w.-]+", "_", name) for name in names]
    return [f"{group}/{number:0{digits}}_{name}" for number, name in enumerate(plain, 1)]


def overlay_layout(*groups: str) -> dict[str, Any]:
    """Puts each group on one chart, in TensorBoard's Custom Scalars tab."""
    return {"All tasks": {group: ["Multiline", [f"{group}/.*"]] for group in groups}}
