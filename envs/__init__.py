"""The games and task sequences. Importing this package registers the games with Gymnasium."""

import gymnasium

from everplay.envs.sequence import DriftingSequence, TaskSequence, set_attributes

__all__ = ["DriftingSequence", "TaskSequence", "set_attributes"]

for _game in ("Catcher", "FlappyBird"):
    gymnasium.register(
        f"everplay/{_game}-v0",
        entry_point=f"everplay.envs.single:{_game}Env",
        vector_entry_point=f"everplay.envs.vector:{_game}VectorEnv",
    )
    gymnasium.register(f"everplay/PLE{_game}-v0", entry_point=f"everplay.envs.ple:PLE{_game}Env")
