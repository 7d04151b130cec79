import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gqa_calc

PACKAGE = Path(gqa_calc.__file__).parent
LEVELS = [
    {"errors", "units", "dtypes", "layers", "model", "weights", "cache", "options", "grid"},
    {"sources"},
    {"planning"},
    {"serving"},
    {"api", "__init__"},
    {"probe", "checkpoints"},
    {"output"},
    {"cli", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.split(".")


def test_imports_point_down_and_the_engine_is_pure_python():
    for path in PACKAGE.rglob("*.py"):
        level = LEVEL[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for first, *rest in imports(path):
            if first == "gqa_calc":
                assert LEVEL[rest[0] if rest else "__init__"] <= level, path
            elif level == 0:
                assert first in sys.stdlib_module_names, path
            elif first in ("typer", "rich"):
                assert level >= LEVEL["output"], path


@pytest.mark.parametrize(
    "line",
    ["llama2-70b --seq 4k", "config.json --csv -", "fit gemma3-27b --gpu h100 --engine vllm", "--help"],
)
def test_the_main_commands_load_no_heavy_library(line, write):
    write(
        "config.json",
        {"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 1},
    )
    code = f"import sys, gqa_calc.cli as cli; assert cli.run({line.split()}) < 2; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    heavy = {"torch", "transformers", "numpy", "numba", "matplotlib", "huggingface_hub"}
    assert not heavy & set(loaded.splitlines()[-1].split())
