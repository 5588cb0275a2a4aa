"""Inspect a model that is code, without running it: a script, a PyTorch module or an exported program."""

from __future__ import annotations

import ast
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from harness.cases.files import check_file, damaged
from harness.domain.case import Model
from harness.domain.model_formats import SCRIPT, TORCH_MODULE, TORCH_PROGRAM
from harness.domain.plan import CodeKind
from harness.errors import BadInput, Location, suggest

ENTRY_POINT = re.compile(r"(?P<path>.+\.py)(?::(?P<function>\w+))?")
# The depth of code is unknown, so it gets the tolerance of a graph with this many nodes.
ASSUMED_NODES = 400
SIGNATURES = {"script": "def load(device, config)", "module": "def make()"}


def read_code(path: Path, function: str | None, kind: CodeKind | None) -> Model:
    """Check the syntax and the function of a Python file, and describe it as a script or a module.

    Without `function`, it takes `load`, `make` or the only public definition. Without `kind`, the function's
    arguments decide.
    """
    check_file(path, "the file")
    tree = _parse(path)
    defined = {node.name: node for node in tree.body if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
    public = [name for name in defined if not name.startswith("_")]
    usual = [name for name in ("load", "make") if name in defined] or public
    if function is None and len(usual) != 1:
        raise BadInput(
            f"it is not clear which function of {path.name} to call", f"Write it as {path.name}:FUNCTION."
        )
    function = function or usual[0]
    if function not in defined and function not in _names_bound(tree):
        raise BadInput(f"{path} has no function '{function}'", suggest(function, public))
    fits = _kinds_that_fit(defined.get(function))
    if (kind or fits[0]) not in fits if fits else True:
        wanted = SIGNATURES[kind] if kind else " or ".join(SIGNATURES.values())
        where = Location(str(path), defined[function].lineno)
        raise BadInput(f"'{function}' does not take the right arguments", f"Write it as `{wanted}`.", where)
    model_format = SCRIPT if (kind or fits[0]) == "script" else TORCH_MODULE
    return Model(path, model_format, (), (), ASSUMED_NODES, tuple(_own_imports(path)), function=function)


def read_program(path: Path) -> Model:
    """Check that a `.pt2` file from `torch.export` is a complete archive, and describe it."""
    try:
        with zipfile.ZipFile(path) as archive:
            is_whole = archive.testzip() is None and any(
                name.endswith(".json") for name in archive.namelist()
            )
    except (zipfile.BadZipFile, OSError, ValueError, RuntimeError, EOFError):
        is_whole = False
    if not is_whole:
        raise damaged(path, "a program saved by torch.export")
    return Model(path, TORCH_PROGRAM, (), (), ASSUMED_NODES)


def _parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        where = Location(str(path), getattr(error, "lineno", None))
        raise BadInput(
            f"this is not Python: {getattr(error, 'msg', error)}", "Fix the syntax.", where
        ) from None


def _names_bound(tree: ast.Module) -> Iterator[str]:
    """Yield every name that the file imports, assigns or defines."""
    for node in ast.walk(tree):
        if isinstance(node, ast.alias):
            yield node.asname or node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name


def _kinds_that_fit(node: ast.FunctionDef | ast.ClassDef | None) -> list[CodeKind]:
    """Return the kinds that a definition can serve as. A module takes no argument, and a script takes two."""
    if not isinstance(node, ast.FunctionDef):
        return ["module", "script"]
    most = len(node.args.posonlyargs) + len(node.args.args)
    least, kinds = most - len(node.args.defaults), list[CodeKind]()
    kinds += ["module"] if least == 0 else []
    kinds += ["script"] if least <= 2 and (most >= 2 or node.args.vararg) else []
    return kinds


def _own_imports(path: Path) -> list[Path]:
    """Return the files beside `path` that it imports, directly or not. They are hashed and copied with it."""
    found, waiting = {path}, [path]
    while waiting:
        for node in ast.walk(_parse(waiting.pop())):
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
            for top in (path.parent / name.partition(".")[0] for name in names):
                package = top.rglob("*.py")
                fresh = {each for each in (top.with_suffix(".py"), *package) if each.is_file()} - found
                found |= fresh
                waiting += fresh
    return sorted(found - {path})
