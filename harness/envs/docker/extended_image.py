"""Someone else's image, with a case's requirements added by its own pip."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Sequence

from harness.domain.plan import ContainerSpec, DockerfileImage
from harness.envs.docker.dockerfile_image import dockerfile_image
from harness.envs.docker.images import BuildContext, Image
from harness.envs.index_settings import without_credentials
from harness.errors import Unavailable
from harness.files import hash_values

WHEELS = "/tmp/infermatrix-wheels"


def extended_image(
    base: Image, python: Sequence[str], spec: ContainerSpec, build_context: BuildContext
) -> Image:
    if any(without_credentials(each) != each for each in spec.requirements):
        raise Unavailable(
            "a requirement holds a password, which would stay in the image. Give its index instead."
        )
    folder = (
        build_context.docker_context.scratch
        / hash_values(base.id, spec.requirements, repr(spec.sandbox))[:16]
    )
    folder.mkdir(exist_ok=True)
    wheels = [each for each in spec.requirements if os.path.isabs(each)]
    for wheel in wheels:
        shutil.copy2(wheel, folder)
    wanted = [f"{WHEELS}/{os.path.basename(each)}" if each in wheels else each for each in spec.requirements]
    lines = [
        f"FROM {base.id}",
        "USER 0",
        *([f"COPY *.whl {WHEELS}/"] if wheels else []),
        # Otherwise pip would take a newer numpy than the image's framework was built for.
        "RUN "
        + json.dumps(
            [*python, "-c", "import numpy; open('/tmp/pin', 'w').write('numpy==' + numpy.__version__)"]
        ),
        "ARG PIP_BREAK_SYSTEM_PACKAGES=1",
        "RUN "
        + json.dumps([*python, "-m", "pip", "install", "--no-cache-dir", "-c", "/tmp/pin", "--", *wanted]),
        f"USER {base.details['Config'].get('User') or 0}",
    ]
    (path := folder / "requirements").write_text("\n".join(lines), encoding="utf-8")
    arguments = (("PACKAGE", spec.framework), ("VERSION", spec.version or "installed"))
    return dockerfile_image(DockerfileImage(path, arguments, spec.indexes), build_context)
