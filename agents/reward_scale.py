"""One learning rate for any environment: rewards are scaled so that returns have a known size."""

from dataclasses import dataclass, field

_SCALED_PEAK = 4.0


@dataclass
class ReturnPeak:
    """The largest discounted sum of rewards, in magnitude, that any episode has built up."""

    gamma: float
    peak: float = 0.0
    running: list[float] = field(default_factory=list)

    def restart(self, n_envs: int) -> None:
        self.running = [0.0] * n_envs

    def add(self, env: int, reward: float, ended: bool) -> bool:
        """Whether this reward raised the peak."""
        summed = self.gamma * self.running[env] + reward
        self.running[env] = 0.0 if ended else summed
        if abs(summed) <= self.peak:
            return False
        self.peak = abs(summed)
        return True

    @property
    def scale(self) -> float:
        return _SCALED_PEAK / self.peak if self.peak else 1.0
