import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCE = ["agents", "configs", "envs", "experiment", "replay", "supervised"]


def test_the_list_of_packages_is_complete():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent for name in SOURCE for path in (ROOT / name).rglob("*.py")}
    found = {".".join(("everplay", *folder.relative_to(ROOT).parts)) for folder in folders}
    assert set(listed) == found | {"everplay"}


def test_help_does_not_import_torch():
    script = (
        "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))\n"
        "from everplay.train import main; main()"
    )
    for arguments in (["--help"], ["train", "--help"]):
        output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
        assert "agent=mer_dqn" in output and output.endswith("False\n")


def test_a_wheel_trains_from_a_read_only_install_beside_a_users_own_agents_folder(tmp_path):
    for name in SOURCE:
        shutil.copytree(ROOT / name, Path("source", name), ignore=shutil.ignore_patterns("__*e__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "train.py", "py.typed"):
        shutil.copy(ROOT / name, "source")
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd="source", check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall("site")
    # Permissions do not bind root, but a file in the place of each cache folder does.
    for folder in {path.parent for path in Path("site").rglob("*.py")}:
        (folder / "__pycache__").touch()
    Path("agents").mkdir()
    Path("agents/__init__.py").write_text("raise RuntimeError('not ours')")
    script = (
        "import everplay.train, everplay.agents as a; assert 'site/everplay' in a.__file__\n"
        "everplay.train.main(['train', 'agent=mer_dqn', 'env=catcher', 'frames_per_task=100'])"
    )
    places = {
        "PYTHONPATH": "site",
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    subprocess.run([sys.executable, "-c", script], env=os.environ | places, check=True)
    assert list(Path("runs").glob("*/results.json")) and list(tmp_path.rglob("*descend*.nbi"))
