"""The rules of docs/architecture.md that can be read off the source."""

import ast
import graphlib
import re

from tests.processes import ROOT

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "dcv").rglob("*.py")
}


def imports_of(module):
    """The dotted names that a module imports, inside functions too."""
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_modules_import_each_other_in_a_circle():
    graph = {
        module: {n if n in FILES else n.rpartition(".")[0] for n in imports_of(module)} - {module}
        for module in FILES
    }
    order = list(graphlib.TopologicalSorter(graph).static_order())  # raises on a circle
    assert order.index("dcv.worker.trial") < order.index("dcv.studies.study")


def test_private_names_of_each_library_are_imported_in_one_file():
    for libraries, home in (
        ("sklearn", "dcv.core.sklearn_private"),
        ("dask|distributed", "dcv.scheduler.dask_private"),
    ):
        private = re.compile(rf"({libraries})(\.\w+)*\._")
        assert {module for module in FILES if any(map(private.match, imports_of(module)))} <= {home}


def test_the_worker_knows_no_dask():
    used = {name for module in FILES if ".worker." in module for name in imports_of(module)}
    assert used and not {name.partition(".")[0] for name in used} & {"dask", "distributed"}
