"""Build the image for `isolation: docker`, which is one release's wheels on top of a base image.

The wheels are installed on this machine, with the same uv and recipe as a virtual environment, and are then
copied in. So the build needs no index, proxy or certificate, and no credential can reach a layer.
"""

from __future__ import annotations

import io
import json
import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness.domain.plan import Sandbox, WheelImage
from harness.envs.docker.container import open_container
from harness.envs.docker.engine import CACHE_LABEL
from harness.envs.docker.images import BuildContext, Event, Image, pull
from harness.envs.installer import Recipe, write_recipe
from harness.envs.pythons import Python, fitting_minors
from harness.errors import Unavailable
from harness.files import hash_values, write_atomically
from harness.frameworks import FRAMEWORKS

BASE_VARIABLE = "INFERMATRIX_BASE_IMAGE"
DEFAULT_BASE = "python:{python}-slim"
SITE_PACKAGES = "/opt/infermatrix/site"
AS_OF_LABEL = "infermatrix.resolved-as-of"
NOBODY = "65534:65534"
UV_GLIBC_MINORS = (17, 28, *range(31, 41))
PROBE = """
import ctypes, json, platform, sys
def loads(name):
    try: return bool(ctypes.CDLL(name))
    except OSError: return False
found = [name for name in sys.argv[1:] if loads(name)]
print(json.dumps([sys.executable, sys.version_info[1], platform.machine(), platform.libc_ver()[1], found]))
"""


@dataclass(frozen=True)
class Base:
    """What a base image offers: its Python, its architecture, its glibc and the system libraries that it can
    load.
    """

    python: str
    minor: int
    machine: str
    glibc: str
    libraries: list[str]

    @property
    def platform(self) -> str:
        """The newest platform that uv knows and the image supports, as `--python-platform` spells it."""
        minor = int(self.glibc.split(".")[1])
        return f"{self.machine}-manylinux_2_{max((m for m in UV_GLIBC_MINORS if m <= minor), default=17)}"


def wheel_image(source: WheelImage, sandbox: Sandbox, build_context: BuildContext) -> Image:
    """Return the image for a release, building it unless it is cached."""
    spec = source.wheels
    typed = source.base or os.environ.get(BASE_VARIABLE) or DEFAULT_BASE
    reference = typed.replace("{python}", spec.python or f"3.{fitting_minors(spec)[0]}")
    base_id = pull(build_context.docker_context, reference, build_context.say, afresh=False)["Id"]
    base = _describe_base(reference, base_id, build_context)
    if spec.python is not None and fitting_minors(spec) != [base.minor]:
        raise Unavailable(
            f"{reference} has Python 3.{base.minor}, not {spec.python}. Give another `base_image`."
        )
    try:
        fitting_minors(replace(spec, python=f"3.{base.minor}"))
    except Unavailable as error:
        raise Unavailable(
            f"{error.cause}. Give a `base_image` with one of those, in place of {reference}."
        ) from None
    recipe = write_recipe(spec, Python(base.minor, base_id))

    dockerfile = _dockerfile(base_id, spec.framework, base, build_context.docker_context.engine.cache_id)

    def make(tag: str) -> Event:
        if sandbox.hardware != "cpu":
            # Check that a container can have the device before gigabytes of CUDA wheels are fetched.
            open_container(build_context.docker_context, base_id, sandbox).close()
        return _build(tag, source, recipe, base, dockerfile, build_context)

    tag, details = build_context.cached(f"{recipe.name}-{hash_values(dockerfile)[:6]}", make)
    return Image(tag, details, base.python)


def _describe_base(reference: str, identity: str, build_context: BuildContext) -> Base:
    """Probe a base image in a container. The answer is cached by the image's id."""
    wanted = sorted(name for framework in FRAMEWORKS.values() for name in framework.system_libraries)
    stored = build_context.cache.listings / f"image-{hash_values(identity, PROBE, wanted)[:16]}.json"
    with suppress(OSError, ValueError, TypeError):
        return Base(*json.loads(stored.read_bytes()))
    with closing(open_container(build_context.docker_context, identity, Sandbox())) as container:
        answers = (container.ask([python, "-c", PROBE, *wanted]) for python in ("python3", "python"))
        answer = next(filter(None, answers), None)
    base = Base(*json.loads(answer)) if answer else None
    if answer is None or base is None or not base.glibc.startswith("2."):
        raise Unavailable(f"{reference} needs Python 3 on its PATH, and glibc. Give another `base_image`.")
    write_atomically(stored, answer)
    return base


def _build(
    tag: str, source: WheelImage, recipe: Recipe, base: Base, dockerfile: str, build_context: BuildContext
) -> Event:
    spec = source.wheels
    label = f"an image of {spec.release.package} {spec.release.version}"
    build_context.say(f"fetching the wheels for {label}")
    target = Path(tempfile.mkdtemp(dir=build_context.docker_context.scratch))
    destination = ["--python", sys.executable, "--target", str(target)]
    destination += ["--python-version", f"3.{base.minor}", "--python-platform", base.platform]
    as_of = build_context.installer.install(spec, recipe, destination)
    with tempfile.TemporaryFile(dir=build_context.docker_context.scratch) as context:
        with tarfile.open(fileobj=context, mode="w", dereference=True) as archive:
            text = dockerfile.encode()
            entry = tarfile.TarInfo("Dockerfile")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text))
            archive.add(target, "site", filter=_readable_by_all)
        shutil.rmtree(target)
        context.seek(0)
        return build_context.build(tag, label, {}, {AS_OF_LABEL: as_of or ""}, fileobj=context)


def _readable_by_all(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def _dockerfile(base_id: str, framework_name: str, base: Base, cache_id: str) -> str:
    framework = FRAMEWORKS[framework_name]
    lacking = " ".join(
        apt for library, apt in framework.system_libraries.items() if library not in base.libraries
    )
    settings = " ".join(f"{name}={value}" for name, value in framework.variables.items())
    imports = f"import zlib, numpy, {framework.module}"
    lines = [
        f"FROM {base_id}",
        f"LABEL {CACHE_LABEL}={cache_id}",
        "USER 0",
        *([f"RUN apt-get update && apt-get install -y --no-install-recommends {lacking}"] if lacking else []),
        f"COPY site {SITE_PACKAGES}",
        f"ENV PYTHONPATH={SITE_PACKAGES} HOME=/tmp {settings}",
        # The import compiles only the modules that it needs. If it fails, the smoke test reports why.
        f"RUN HOME=/root PYTHONDONTWRITEBYTECODE= {base.python} -c '{imports}' || true",
        f"USER {NOBODY}",
    ]
    return "\n".join(lines)
