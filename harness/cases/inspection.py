"""Checking a plan's files without running or downloading anything."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from harness.cases.prepare import prepare_case
from harness.domain.plan import Plan
from harness.errors import BadInput


def inspect_cases(
    plan: Plan,
    scratch: Callable[[], AbstractContextManager[Path]],
    downloads: Path,
    warn: Callable[[str], None],
) -> None:
    with scratch() as folder:
        for spec in plan.cases.values():
            try:
                if not spec.addresses:
                    prepare_case(spec, folder / "case", downloads)
            except BadInput as error:
                if not spec.is_found or len(plan.cases) == 1:
                    raise
                warn(f"{spec.name} will be unavailable: {error.cause}")
            shutil.rmtree(folder / "case", ignore_errors=True)
