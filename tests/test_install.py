"""Installed away from the checkout, with none of the extras."""

import os
import shutil
import subprocess
import sys

import pytest

from gqa_calc import __version__

HIDE_EXTRAS = """
import sys
class Absent:
    def find_spec(self, name, path, target=None):
        if name in ("torch", "numpy", "numba", "ml_dtypes", "matplotlib", "transformers"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
from gqa_calc.cli import main
main()
"""


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_from_a_git_url_through_a_wheel_it_finds_its_data(tmp_path, request):
    for name in ("gqa_calc", "presets"):
        shutil.copytree(
            request.config.rootpath / name, f"repo/{name}", ignore=shutil.ignore_patterns("__py*")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(request.config.rootpath / name, "repo")
    for line in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        run("git", *line.split(), cwd="repo", check=True)
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", f"git+{(tmp_path / 'repo').as_uri()}", check=True)
    run(*pip, "install", "--no-deps", "--target", "site", *tmp_path.glob("*.whl"), check=True)
    shutil.rmtree("repo")

    def installed(*words):
        return run(sys.executable, *words, env=os.environ | {"PYTHONPATH": "site"}).stdout

    assert str(tmp_path) in installed("-c", "from gqa_calc.sources import presets; print(presets.paths())")
    assert installed("site/bin/gqa-calc", "--version") == f"gqa-calc {__version__}\n"
    assert "1.25 GiB" in installed("site/bin/gqa-calc", "llama2-70b")
    assert (tmp_path / "site/gqa_calc/py.typed").exists()
    assert (tmp_path / "site/gqa_calc/sources/config/defaults.json").exists()


@pytest.mark.parametrize(
    ("line", "extra"),
    [("probe gpt2", "probe"), ("verify gpt2", "torch"), ("gpt2 --seq 1,2 --plot a.png", "plot")],
)
def test_a_missing_extra_gives_the_line_that_installs_it(line, extra):
    result = run(sys.executable, "-c", HIDE_EXTRAS, *line.split())
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert f'pip install ".[{extra}]"' in result.stderr
