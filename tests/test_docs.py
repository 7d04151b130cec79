"""The README and docs/ say what the product does."""

import doctest
import re
import subprocess
from pathlib import Path

import pytest
import typer

from gqa_calc import CacheSize, cache_size, checkpoints
from gqa_calc.cli import build_app
from gqa_calc.planning.hardware import HardwareFile, load_hardware
from gqa_calc.planning.record import Fit
from gqa_calc.probe import Timing
from gqa_calc.serving.record import Plan
from gqa_calc.sources.model_yaml import ModelFile

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
NAMED = {name for text in PAGES.values() for name in re.findall(r"`([\w-]+)", text)}


def blocks(language):
    return [block for text in PAGES.values() for block in re.findall(rf"```{language}\n(.*?)```", text, re.S)]


@pytest.mark.parametrize("block", blocks("console"), ids=lambda block: block.partition("\n")[0])
def test_commands_print_what_is_shown(block, spawn):
    line, _, shown = block.removeprefix("$ gqa-calc ").partition("\n")
    assert spawn(line, stderr=subprocess.STDOUT).communicate()[0] == shown


@pytest.mark.parametrize("block", blocks("pycon"), ids=lambda block: block.partition("\n")[0])
def test_python_gives_what_is_shown(block):
    example = doctest.DocTestParser().get_doctest(block, {}, "docs", None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example).failed == 0


def test_the_readme_s_excerpt_is_from_a_command_that_is_checked():
    (excerpt,) = re.findall(r"```text\n(.*?)```", PAGES[ROOT / "README.md"], re.S)
    assert any(excerpt in block for block in blocks("console"))


def test_the_other_examples_run(cli):
    """Those that need no file, no hub and no extra but `plot`."""
    script = "".join(blocks("sh")).replace("\\\n", "")
    lines = re.findall(r"^gqa-calc (?!probe|verify|convert|uptrain)([^#\n]*)", script, re.M)
    assert {cli(line).status for line in lines if not re.search(r"[/:]|\.yaml|\.json", line)} == {0}


@pytest.mark.parametrize("block", blocks("yaml"), ids=lambda block: block.partition("\n")[0])
def test_yaml_examples_load(block, write):
    if "bandwidth" in block:
        assert load_hardware(write("gpu.yaml", block)).memory_bytes == 24 * 2**30
    else:
        assert cache_size(write("model.yaml", block), 1).kv_bytes == 2 * 28 * 8 * 128 * 2


def test_every_option_field_and_key_is_documented():
    commands = typer.main.get_command(build_app([])).commands.values()
    options = {name for each in commands for param in each.params for name in param.opts if name[0] == "-"}
    records = (
        CacheSize,
        Fit,
        Plan,
        Timing,
        checkpoints.Verification,
        checkpoints.Conversion,
        checkpoints.Training,
    )
    fields = {name for record in records for name in record._fields}
    assert {*options, *fields, *ModelFile.model_fields, *HardwareFile.model_fields} - NAMED == set()


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file) if file else page
            assert target.exists()
            if heading:
                assert re.search(rf"^#+ {heading.replace('-', '[- ]')}$", PAGES[target], re.I | re.M), heading
