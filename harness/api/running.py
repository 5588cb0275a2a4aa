"""`run`: check and time every cell of a source."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal, overload

from harness.api.arguments import (
    Isolation,
    Jobs,
    Names,
    Pairs,
    Seconds,
    StrPath,
    Tolerance,
    as_selectors,
    as_statuses,
    checks_arguments,
)
from harness.api.backends import BackendOptions
from harness.api.progress import current_progress
from harness.api.results import DryRun, Run, public_run
from harness.api.sources import Source, model_options
from harness.cases.inspection import inspect_cases


@overload
def run(source: StrPath = ..., *, dry_run: Literal[True], **options: Any) -> DryRun: ...


@overload
def run(
    source: StrPath = ...,
    *,
    framework: Names | None = ...,
    version: Names | None = ...,
    device: Names | None = ...,
    config: Pairs | None = ...,
    inputs: StrPath | None = ...,
    expected: StrPath | None = ...,
    reference: str | None = ...,
    shape: Pairs | None = ...,
    seed: int | str | None = ...,
    rtol: float | None = ...,
    atol: float | None = ...,
    only: Pairs | None = ...,
    timing: bool = ...,
    time_budget: float | None = ...,
    dry_run: Literal[False] = ...,
    resume: bool = ...,
    strict: bool = ...,
    fail_on: Names | None = ...,
    jobs: int | None = ...,
    timeout: float | None = ...,
    isolation: Isolation | None = ...,
    results: StrPath = ...,
    scheduler: str | None = ...,
    tls_ca_file: StrPath | None = ...,
    tls_cert: StrPath | None = ...,
    tls_key: StrPath | None = ...,
) -> Run: ...


@overload
def run(source: StrPath = ..., *, dry_run: bool, **options: Any) -> Run | DryRun: ...


@checks_arguments  # type: ignore[misc]
def run(
    source: StrPath = "matrix.yaml",
    *,
    framework: Names | None = None,
    version: Names | None = None,
    device: Names | None = None,
    config: Pairs | None = None,
    inputs: StrPath | None = None,
    expected: StrPath | None = None,
    reference: str | None = None,
    shape: Pairs | None = None,
    seed: int | str | None = None,
    rtol: Tolerance | None = None,
    atol: Tolerance | None = None,
    only: Pairs | None = None,
    timing: bool = True,
    time_budget: Seconds | None = None,
    dry_run: bool = False,
    resume: bool = False,
    strict: bool = False,
    fail_on: Names | None = None,
    jobs: Jobs | None = None,
    timeout: Seconds | None = None,
    isolation: Isolation | None = None,
    results: StrPath = "results",
    scheduler: str | None = None,
    tls_ca_file: StrPath | None = None,
    tls_cert: StrPath | None = None,
    tls_key: StrPath | None = None,
) -> Run | DryRun:
    """Run a matrix file, a bare model or a folder of ONNX test data, and return the results.

    The keywords are the options of `infermatrix run`, and `timing=False` stands for `--no-timing`.
    A cell that fails is a result, not an exception. Bad input raises BadInput.
    """
    backend_options = BackendOptions(scheduler, tls_ca_file, tls_cert, tls_key)
    refused = as_statuses(fail_on)
    model = model_options(
        inputs, expected, shape, seed, rtol, atol, framework, version, device, config, reference
    )
    opened = Source(source, model, isolation, timeout)
    plan = opened.plan(as_selectors(only))
    if dry_run:
        inspect_cases(plan, opened.cache.scratch, opened.cache.listings, current_progress().warn)
        return DryRun([cell.identity() for cell in plan.cells])
    with backend_options.open(opened.cache) as backend:
        # The engine needs numpy, whose import would double the time of a dry run.
        from harness.engine.run import RunOptions, run_plan

        options = RunOptions(
            Path(results), opened.arguments, jobs, timing, time_budget, resume, strict, refused
        )
        return public_run(run_plan(plan, options, backend, opened.catalog))
