"""The project's tasks. `nox -l` lists them."""

import hashlib
import sys
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["matrix"]
nox.options.reuse_venv = "yes"
PROJECT = Path("pyproject.toml")


def install(session: nox.Session, *groups: str) -> None:
    """Install the project and these dependency groups, unless pyproject.toml is as it was last time.

    Skipping the installation lets a warm run work without a network.
    """
    stamp = Path(session.virtualenv.location, "installed-from")
    digest = hashlib.sha256(PROJECT.read_bytes() + bytes(PROJECT.resolve())).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        extra = nox.project.dependency_groups(nox.project.load_toml(PROJECT), *groups)
        session.install("--editable", ".", *extra)
        stamp.write_text(digest)


@nox.session
def matrix(session: nox.Session) -> None:
    """Run matrix.yaml. Arguments after `--` go to `infermatrix run`."""
    install(session)
    # By default nox merges stderr into stdout, which would mix the progress with the results.
    session.run("infermatrix", "run", *session.posargs, stderr=sys.stderr)


@nox.session
def nightly(session: nox.Session) -> None:
    """Run matrix.yaml, and report what changed. Arguments after `--` go to `infermatrix nightly`."""
    install(session)
    session.run("infermatrix", "nightly", *session.posargs, stderr=sys.stderr)


@nox.session
def unit(session: nox.Session) -> None:
    """Run the unit tests, which need no network. Arguments after `--` go to pytest."""
    install(session, "test")
    session.run("pytest", "--numprocesses=2", "--override-ini=testpaths=tests/unit", *session.posargs)


@nox.session
def lowest(session: nox.Session) -> None:
    """Run the unit tests with the lowest version of each dependency that pyproject.toml allows."""
    project = nox.project.load_toml(PROJECT)
    declared = [*project["project"]["dependencies"], *project["project"]["optional-dependencies"]["fleet"]]
    pins = [requirement.replace(">=", "==", 1) for requirement in declared]
    session.install("--editable", ".", *pins, *nox.project.dependency_groups(project, "test"))
    session.run("pytest", "--numprocesses=2", "--override-ini=testpaths=tests/unit", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the unit tests, and the end-to-end tests on real releases. Arguments after `--` go to pytest."""
    install(session, "test")
    session.run("pytest", "--numprocesses=2", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff, strict mypy and the import rules."""
    install(session, "lint")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def gpu(session: nox.Session) -> None:
    """Run examples/gpu.yaml on an NVIDIA GPU, and check that each cell ran where it should."""
    install(session)
    session.run("python", "benchmarks/gpu.py", *session.posargs)
