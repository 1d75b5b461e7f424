"""The manual's commands and snippets run, at small sizes, and its tables are the runs' own."""

import dataclasses
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from everplay.agents.settings import MERMIRSettings
from everplay.experiment import sweep
from everplay.experiment.cli import main
from everplay.experiment.commands.reproduce import STUDIES
from everplay.experiment.config import GameSettings, StreamSettings
from everplay.experiment.report.tables import markdown
from everplay.supervised import LEARNERS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = ["frames_per_task=60", "evaluation.episodes=1", "evaluation.max_frames=30"]

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pages_with("bash")
def test_commands_run(page, generated_datasets, monkeypatch):
    monkeypatch.setattr(sweep, "_attempt_apart", sweep._attempt)  # a child would download MNIST
    shutil.copytree(ROOT / "examples", "examples")
    Path("docs").symlink_to(ROOT / "docs")
    for line in "".join(blocks(page, "bash")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "everplay"
        if "learner=" in line:
            arguments += ["examples_per_task=10", "benchmark.tasks=2", "evaluation.examples=5"]
        elif arguments[0] == "train" and not arguments[1].startswith("resume="):
            arguments += SMALL
        arguments += ["hydra.launcher.n_jobs=1"] * ("-m" in arguments)
        main(arguments + ["--frames", "3"] * ("--record" in arguments))


@pages_with("python")
def test_snippets_run(page):
    main(["train", *SMALL, "out=first"])
    for snippet in blocks(page, "python"):
        exec(snippet.replace("25_000", "50").replace("75_000", "150"), {})


def test_the_example_scores_three_tasks(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "50"])
    names = runpy.run_path(str(ROOT / "examples/own_environment.py"))
    assert [len(row) for row in names["scores"].matrix] == [3, 3, 3]


def test_a_module_of_ones_own_learns_all_ten_digits(generated_datasets, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "300"])
    assert runpy.run_path(str(ROOT / "examples/own_model.py"))["accuracy"] > 0.8


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_setting_is_documented():
    text = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    schemas = MERMIRSettings, GameSettings, StreamSettings, *LEARNERS.values()
    for setting in (setting for schema in schemas for setting in dataclasses.fields(schema)):
        assert re.search(rf"`(--)?{setting.name.replace('_', '[_-]')}[`. ]", text), setting.name


@pytest.mark.parametrize("folder", sorted((ROOT / "docs/results").iterdir()), ids=lambda f: f.name)
def test_the_results_page_shows_the_committed_runs(folder):
    text = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    for table in STUDIES[folder.name].tables(folder):
        if any(re.match(r"-?\d", cell) for row in table.rows for cell in row[1:]):
            assert markdown(table).split("\n\n", 1)[1] in text
