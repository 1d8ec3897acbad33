"""What import-linter cannot see: single modules, and the folders that are installed under another name."""

import ast
from graphlib import TopologicalSorter

import pytest

from support.files import PACKAGES, ROOT

PLUGINS = ("refold.processors", "refold.connectors", "refold.run_profiles")
FILES = {
    f"{installed}/{path.relative_to(ROOT / folder).with_suffix('')}".replace("/", "."): path
    for folder, installed in PACKAGES.items()
    for path in (ROOT / folder).rglob("*.py")
}
MODULES = {name.removesuffix(".__init__"): name for name in FILES}


@pytest.fixture(scope="module")
def trees():
    return {module: ast.parse(FILES[name].read_text(encoding="utf-8")) for module, name in MODULES.items()}


@pytest.fixture(scope="module")
def imports(trees):
    """Those inside functions and for type checking too."""

    def named_by(module, node):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        package = MODULES[module].rsplit(".", node.level)[0] if node.level else None
        base = ".".join(filter(None, [package, node.module]))
        return [f"{base}.{alias.name}" if f"{base}.{alias.name}" in MODULES else base for alias in node.names]

    return {
        module: {
            name
            for node in ast.walk(tree)
            if isinstance(node, ast.Import | ast.ImportFrom)
            for name in named_by(module, node)
            if name in MODULES and name != module
        }
        for module, tree in trees.items()
    }


def test_no_modules_import_each_other_in_a_circle(imports):
    assert set(TopologicalSorter(imports).static_order()) == set(MODULES)


def test_built_in_plugins_are_reached_only_through_entry_points(imports):
    for module, names in imports.items():
        others = tuple(package for package in PLUGINS if not module.startswith(package))
        assert [name for name in names if name.startswith(others)] == [], module


def test_only_the_commit_knows_how_files_are_staged(imports):
    knowing = {module for module, names in imports.items() for name in names if "files.output" in name}
    assert [module for module in knowing if not module.startswith(("refold.files", "refold.commit"))] == []


def test_each_folder_says_its_job(trees):
    packages = [module for module, name in MODULES.items() if name != module]
    assert [package for package in packages if not ast.get_docstring(trees[package])] == []
