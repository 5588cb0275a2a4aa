"""Writes a reproducer: first to a scratch folder, where it is tested, and then where the user asked."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from harness.domain.case import special_types
from harness.domain.investigation import Diagnosis
from harness.domain.model_formats import ONNX
from harness.domain.results import HostInfo
from harness.error_signature import LEAST_SHARED, words_of
from harness.errors import BadInput, Location
from harness.frameworks import FRAMEWORKS
from harness.judge.error_profile import SHORTEST_ROW
from harness.reproducer import contents
from harness.reproducer.contents import ReproducerSpec, Runnable
from harness.reproducer.dockerfile import dockerfile_text
from harness.reproducer.issue import SIGNATURE, issue_text
from harness.reproducer.model_files import copy_model, write_tensors
from harness.reproducer.privacy import Redactor
from harness.reproducer.templating import fill, script_part


def check_destination(out: Path, sources: Iterable[Path]) -> None:
    """Raise BadInput unless `out` can be written without loss.

    Only an earlier reproducer may be replaced, and not one that holds any of `sources`.
    """
    taken = [out / name for name in contents.every_file() if os.path.lexists(out / name)]
    issue = out / contents.ISSUE
    is_ours = issue.is_file() and SIGNATURE.encode() in issue.read_bytes()
    is_read = any(source.resolve().is_relative_to(path.resolve()) for source in sources for path in taken)
    if taken and (is_read or not is_ours):
        raise BadInput(f"{taken[0]} would be replaced", "Name a new folder.", Location("--out"))
    nearest = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise BadInput(f"can't write in {nearest}", "Name a folder that you can write to.", Location("--out"))


def write_runnable(spec: ReproducerSpec, folder: Path, redactor: Redactor) -> Runnable:
    """Write the script, the model and the tensors into `folder`."""
    case = spec.case
    rename = redactor.name if case.model.format == ONNX else redactor.path
    model = copy_model(case.model, case.spec.files, folder, redactor).relative_to(folder).as_posix()
    write_tensors(case.inputs, folder / contents.INPUTS, rename)
    write_tensors(spec.expected, folder / contents.EXPECTED, rename)
    (folder / contents.SCRIPT).write_text(_script(spec, model, redactor, rename), encoding="utf-8")
    return Runnable(folder, model)


def publish(
    runnable: Runnable, spec: ReproducerSpec, found: Diagnosis, host: HostInfo, out: Path, redactor: Redactor
) -> None:
    """Copy a tested script and its files to `out`, and add the issue, requirements and Dockerfile."""
    texts = {
        contents.ISSUE: issue_text(found, spec, runnable, host, redactor),
        contents.REQUIREMENTS: "".join(f"{name}=={version}\n" for name, version in _pins(spec).items()),
        contents.DOCKERFILE: dockerfile_text(spec, redactor),
    }
    out.mkdir(parents=True, exist_ok=True)
    for path in (out / name for name in contents.every_file()):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
    for name, text in texts.items():
        (out / name).write_text(text, encoding="utf-8")
    for path in runnable.files:
        (target := out / path.relative_to(runnable.folder)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)


def _script(spec: ReproducerSpec, path: str, redactor: Redactor, rename: Callable[[str], str]) -> str:
    cell, framework, model = spec.cell, FRAMEWORKS[spec.cell.framework], spec.case.model
    config, workaround = redactor.data(cell.settings), redactor.data(spec.workaround)
    return fill(
        contents.SCRIPT,
        framework=framework,
        part=script_part(framework, model.format),
        release=f"{spec.package} {spec.version}",
        device=framework.device(cell.device).target,
        model=path,
        is_code=not model.format.has_signature,
        function=model.function,
        input_names=list(spec.case.inputs),
        output_names=list(model.output_names),
        outputs=list(map(rename, [output.name for output in model.outputs] or spec.expected)),
        input_types={rename(name): each for name, each in special_types(model.inputs).items()},
        output_types={rename(name): each for name, each in special_types(model.outputs).items()},
        config=config,
        workaround=workaround,
        keys=list({**config, **(workaround or {})}),
        tolerances={
            rename(name): tuple(float(f"{each:.3g}") for each in pair)
            for name, pair in spec.tolerances.items()
        },
        limits={
            rename(name): {
                key: int(v) if key in ("axis", "index") else float(f"{v:.3g}") for key, v in each.items()
            }
            for name, each in spec.limits.items()
        },
        shortest_row=SHORTEST_ROW,
        check_option=contents.CHECK_OPTION,
        checked_fault=contents.CHECKED_FAULT,
        error_words=" ".join(sorted(words_of(redactor.text(spec.error or "")) - {"USER"})),
        least_shared=LEAST_SHARED,
        processes=spec.processes,
        least_runs=contents.LEAST_RUNS,
        timeout_s=spec.case.spec.timeout_s,
    )


def _pins(spec: ReproducerSpec) -> dict[str, str]:
    """Return the packages to pin: all of a virtual environment, or only the needed ones of any other."""
    packages = spec.environment.packages
    if spec.environment.kind != "venv":
        packages = {
            name: each
            for name, each in packages.items()
            if name in ("numpy", "setuptools") or name.startswith("nvidia-")
        }
    return {spec.package: spec.version} | {n: v for n, v in packages.items() if n != spec.package}
