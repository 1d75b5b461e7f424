import os
import sys
import threading
from pathlib import Path

import numpy as np
import pygame
import pytest
from PIL import Image, ImageSequence

from everplay.envs.window import Window
from everplay.experiment.viewer.player import Player


@pytest.fixture
def keys(monkeypatch):
    """Presses keys after given numbers of frames; returns the list of the pictures shown."""

    def arrange(script):
        shown, show = [], Window.show

        def showing(self, picture):
            assert threading.current_thread() is threading.main_thread()
            show(self, picture)
            shown.append(pygame.image.tobytes(picture, "RGB"))
            if len(shown) in script:
                pygame.event.post(pygame.Event(pygame.KEYDOWN, key=script[len(shown)]))

        monkeypatch.setattr(Window, "show", showing)
        monkeypatch.setattr(Window, "wait_for_frame", lambda _: None)
        return shown

    return arrange


def test_the_live_view_obeys_its_keys_and_closing_it_changes_nothing(everplay, keys, monkeypatch):
    everplay.train(out="unseen")
    monkeypatch.setattr("everplay.experiment.viewer.live.FRAMES_PER_SECOND", 10**9)
    played, advance = [], Player.advance
    monkeypatch.setattr(Player, "advance", lambda self: played.append(self.task) or advance(self))
    keys({2: pygame.K_4, 4: pygame.K_SPACE, 9: pygame.K_SPACE, 10: pygame.K_0, 12: pygame.K_ESCAPE})
    everplay.train("render=true")
    assert played == [0, 0, 3, 3, 3, 0, 0, 0]
    assert everplay.outcome("run") == everplay.outcome("unseen")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can be without a display")
def test_without_a_display_it_points_to_recording(everplay):
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "XDG_RUNTIME_DIR")
    bare = {name: value for name, value in os.environ.items() if name not in hidden}
    output, code = everplay.finish("train", "render=true", env=bare)
    assert code == 1 and "no display" in output and "--record" in output
    assert "Traceback" not in output and not Path("runs").exists()


@pytest.mark.parametrize("settings", [["env=flappy"], ["obs=small_pixels"], ["env=gym"]])
def test_two_runs_are_recorded_from_the_same_seed(everplay, settings):
    everplay.train(*settings)
    everplay("watch", "run", "run", "--task", 2, "--record", "clips/a.gif", "--frames", 40)
    frames = [np.array(f.convert("L")) for f in ImageSequence.Iterator(Image.open("clips/a.gif"))]
    left, right = np.split(frames[-1][32:], 2, axis=1)
    assert (left == right).all() and (frames[0] != frames[-1]).any()


def test_watching_pauses_and_closes(everplay, keys):
    everplay.train("env=flappy")
    shown = keys({3: pygame.K_SPACE, 6: pygame.K_ESCAPE})
    everplay("watch", "run")
    assert len(shown) == 6 and len(set(shown)) == 3
    assert "from 1 to 6" in everplay.error("watch", "run", "--task", 7)
    assert ".gif" in everplay.error("watch", "run", "--record", "a.mp4")
    assert "not a run folder" in everplay.error("watch", "nowhere")


def test_a_person_can_score_in_flappy_bird(everplay, keys, capsys):
    keys(dict.fromkeys(range(1, 90, 18), pygame.K_SPACE) | {90: pygame.K_ESCAPE})
    everplay("play", "flappy", "--pipe-gap", 300, "--seed", 0)
    assert "Best score: 1" in capsys.readouterr().out
    assert "24 pixels tall" in everplay.error("play", "flappy", "--pipe-gap", 3)
