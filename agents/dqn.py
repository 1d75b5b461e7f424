"""The five agents. They differ only in what their settings choose: memory, retrieval and rule."""

from everplay.agents.base import ReplayDQN
from everplay.agents.settings import ERSettings, MERMIRSettings, MERSettings, MIRSettings


class FIFODQN(ReplayDQN):
    """The baseline: the oldest transition leaves the memory."""


class ERDQN(ReplayDQN):
    """A reservoir memory, in which every transition so far is equally likely to be."""

    settings_class = ERSettings


class MERDQN(ReplayDQN):
    """Meta-Experience Replay (Riemer et al. 2019) on a reservoir."""

    settings_class = MERSettings


class MIRDQN(ReplayDQN):
    """Maximally Interfered Retrieval (Aljundi et al. 2019) from a reservoir."""

    settings_class = MIRSettings


class MERMIRDQN(ReplayDQN):
    """MER's update on the transitions that MIR retrieves."""

    settings_class = MERMIRSettings
