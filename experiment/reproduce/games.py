"""The study behind docs/results.md."""

from everplay.experiment.reproduce.study import Cell, Layout, Study, Sweep

AGENTS = ("dqn", "er_dqn", "mir_dqn", "mer_dqn", "mer_mir_dqn")
SEQUENCES = ("paper", "reverse", "drift", "controls")
SLOTS = (500, 5_000, 50_000)
_GAMES = {"catcher": "Catcher", "flappy": "Flappy Bird"}

_BOTH = "env=catcher,flappy"
_ALL = f"{_BOTH} agent={','.join(AGENTS)}"
_CONTROLS = f"{_BOTH} tasks=controls"
_PIXELS = f"{_BOTH} agent=dqn,mer_dqn"

_RETESTED = ("dqn", "er_dqn", "mer_dqn")  # on Flappy Bird's controls, where seeds differ most
_TEXTBOOK = "agent.n_steps=1 agent.averaging=0 agent.weight_decay=0"

# One change each, on `controls`: its description, its agent and its settings.
# The rates of the first two make an update as long as mer_dqn's, 17 × 0.03 × 0.8.
_ABLATIONS = {
    "er_sgd": ("er_dqn with plain SGD", "er_dqn", "agent.optimizer=sgd agent.learning_rate=0.4"),
    "no_reptile": (
        "mer_dqn without the Reptile step",
        "mer_dqn",
        "agent.within_rate=1 agent.learning_rate=0.024",
    ),
    "no_decay": ("mer_dqn without weight decay", "mer_dqn", "agent.weight_decay=0"),
    "double_q": ("mer_dqn with double Q-learning", "mer_dqn", "agent.double_q=true"),
    "two_batches": ("mer_dqn with two batches per frame", "mer_dqn", "agent.batches=2"),
    "recent": ("mer_dqn with 10% recent memory", "mer_dqn", "agent.recent_share=0.1"),
}

_SWEEPS = [
    Sweep("main", f"{_ALL} tasks={','.join(SEQUENCES)}", 20),
    Sweep("textbook", f"{_ALL} tasks=controls {_TEXTBOOK}", 20),
    Sweep("slots", f"{_ALL} tasks=controls memory_slots=500,5000", 20),
    Sweep("mixed", f"{_CONTROLS} agent=dqn,mer_dqn tasks.mixed_every=500", 15),
    *(
        Sweep(name, f"{_CONTROLS} agent={agent} {settings}", 16)
        for name, (_, agent, settings) in _ABLATIONS.items()
    ),
    Sweep("more_seeds", f"env=flappy tasks=controls agent={','.join(_RETESTED)}", 15, seeds=15),
    Sweep("small_pixels", f"{_PIXELS} obs=small_pixels", 45, seeds=3),
    Sweep("atari", f"{_PIXELS} obs=pixels", 15_000, seeds=3, optional=True),
]


def _both_games(sweep: str, agent: str, tasks: str, metric: str = "retained") -> list[Cell]:
    where = {"agent.name": agent, "tasks.name": tasks}
    return [Cell(sweep, {"env.name": game, **where}, metric) for game in _GAMES]


def _by_sequence(game: str, metric: str) -> Layout:
    where = {"env.name": game}
    rows = {
        agent: [
            Cell("main", where | {"agent.name": agent, "tasks.name": t}, metric) for t in SEQUENCES
        ]
        for agent in AGENTS
    }
    return Layout(f"{_GAMES[game]}: {metric}", ["Agent", *SEQUENCES], rows)


def _by_slots(game: str) -> Layout:
    def cell(agent: str, slots: int) -> Cell:
        where = {"env.name": game, "agent.name": agent, "tasks.name": "controls"}
        return Cell("main" if slots == SLOTS[-1] else "slots", where | {"memory_slots": slots})

    rows = {agent: [cell(agent, slots) for slots in SLOTS] for agent in AGENTS}
    header = ["Agent", *(f"{slots:,} slots" for slots in SLOTS)]
    return Layout(f"{_GAMES[game]}, controls: retained, by memory size", header, rows)


def _by_game(title: str, rows: dict[str, list[Cell]]) -> Layout:
    return Layout(title, ["Agent", *_GAMES.values()], rows)


_LAYOUTS = [
    *(_by_sequence(game, metric) for metric in ("retained", "forgetting") for game in _GAMES),
    Layout(
        "Flappy Bird, controls: 15 seeds",
        ["Agent", "retained", "forgetting"],
        {
            agent: [
                Cell("more_seeds", {"agent.name": agent}, m) for m in ("retained", "forgetting")
            ]
            for agent in _RETESTED
        },
    ),
    *map(_by_slots, _GAMES),
    _by_game(
        "Controls: retained, in the textbook form",
        {agent: _both_games("textbook", agent, "controls") for agent in AGENTS},
    ),
    _by_game(
        "Controls: retained, with one thing changed",
        {row[0]: _both_games(name, row[1], "controls") for name, row in _ABLATIONS.items()}
        | {
            f"{a} on all tasks mixed": _both_games("mixed", a, "controls")
            for a in ("dqn", "mer_dqn")
        },
    ),
    *(
        _by_game(
            f"Paper, from pixels: {metric}",
            {
                f"{agent}, {network}": _both_games(sweep, agent, "paper", metric)
                for sweep, network in (
                    ("small_pixels", "small network"),
                    ("atari", "Atari network"),
                )
                for agent in ("dqn", "mer_dqn")
            },
        )
        for metric in ("retained", "forgetting")
    ),
]

GAMES = Study("five agents on changing Catcher and Flappy Bird, with ablations", _SWEEPS, _LAYOUTS)
