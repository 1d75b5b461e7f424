"""`everplay play`: hand a person the keyboard."""

import argparse

from everplay.experiment.errors import UserError
lazy from everplay.envs.single import CatcherEnv, FlappyBirdEnv
lazy from everplay.experiment.viewer.play import play


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("everplay play", description="Play a game yourself.")
    parser.add_argument("game", choices=["catcher", "flappy"])
    parser.add_argument("--fall-speed", type=float, help="Catcher: 0.608 to 0.758 in the tasks")
    parser.add_argument("--pipe-gap", type=float, help="Flappy Bird: 100 to 75 in the tasks")
    parser.add_argument("--controls", type=int, help="0 to 5: a mapping from tasks=controls")
    parser.add_argument("--seed", type=int)
    options = vars(parser.parse_args(arguments))

    kind, seed = (
        CatcherEnv if options.pop("game") == "catcher" else FlappyBirdEnv,
        options.pop("seed"),
    )
    if seed is not None and seed < 0:
        raise UserError("--seed must be at least 0.")
    try:
        env = kind(**{name: value for name, value in options.items() if value is not None})
    except ValueError as error:
        raise UserError(str(error)) from None
    print(f"Best score: {play(env, seed)}")
