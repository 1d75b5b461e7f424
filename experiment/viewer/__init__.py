"""Windows and recordings: the live view, `everplay watch` and `everplay play`."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
