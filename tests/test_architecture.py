"""The import order that docs/architecture.md shows."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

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
