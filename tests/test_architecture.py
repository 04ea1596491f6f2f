"""The import order that docs/architecture.md shows."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from tests.helpers import mixed_table

ROOT = Path(__file__).parent.parent
MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "coreset").rglob("*.py")}


def imports_of(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def layers():
    """For each top-level name, its line in the page's diagram."""
    diagram = re.search(
        r"```text\n(.*?)```", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"), re.DOTALL
    )[1]
    return {
        name: depth
        for depth, line in enumerate(diagram.splitlines())
        for name in re.findall(r"(\w+)(?:/|\.py)", line.split("   ")[0])
    }


@pytest.mark.parametrize("module", sorted(set(MODULES) - {"coreset.__init__", "coreset.__main__"}))
def test_a_module_imports_only_from_lines_below_its_own(module):
    depth, own = layers(), module.split(".")[1]
    others = {name.split(".")[1] for name in imports_of(module) if name in MODULES} - {own}
    assert [name for name in others if depth[name] <= depth[own]] == []


def test_no_imports_go_round():
    graph = {module: {name for name in imports_of(module) if name in MODULES} for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_only_the_command_line_and_the_reports_print():
    printing = {
        name.split(".")[1]
        for name, path in MODULES.items()
        if re.search(r"\bprint\(", path.read_text(encoding="utf-8"))
    }
    assert printing == {"cli", "report"}


def test_no_class_name_has_two_meanings():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in MODULES.values())
    names = Counter(node.name.lstrip("_") for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_a_plain_select_loads_only_what_it_uses(tmp_path):
    mixed_table(300).to_csv(tmp_path / "data.csv", index=False)
    program = "import sys; from coreset.cli import run; run(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", program, "select", "data.csv", "--size", "30", "--label", "kind"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    loaded = [name for name in output.splitlines()[-1].split() if name.split(".")[0] == "coreset"]
    assert (tmp_path / "data.coreset.csv").exists()
    assert len(loaded) <= 80
    unused = ("connectors", "duplicates", "drift", "splitting", "evaluation", "estimation", "teacher_student")
    assert [name for name in loaded if name.removeprefix("coreset.").startswith(unused)] == []
