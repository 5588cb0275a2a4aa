"""Writes the Dockerfile that runs a reproducer in the failing cell's image, or in one like it."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from harness.domain.plan import ContainerSpec, GivenImage
from harness.frameworks import FRAMEWORKS
from harness.reproducer.contents import DOCKERFILE, ReproducerSpec
from harness.reproducer.privacy import Redactor
from harness.reproducer.templating import fill


def dockerfile_text(spec: ReproducerSpec, redactor: Redactor) -> str:
    """Return the Dockerfile. In an image that the user named, it starts Python as the cell did."""
    environment, framework = spec.cell.environment, FRAMEWORKS[spec.cell.framework]
    image = environment.image if isinstance(environment, ContainerSpec) else None
    return fill(
        DOCKERFILE,
        image=redactor.text(image.reference) if isinstance(image, GivenImage) else None,
        requirements=[
            redactor.text(each) for each in getattr(environment, "requirements", ()) if "/" not in each
        ],
        numpy=spec.environment.packages.get("numpy"),
        interpreter=_without_private_names(spec.environment.python_command or ["python3"], redactor),
        python=spec.python,
        libraries=" ".join(framework.system_libraries.values()),
        is_complete=spec.environment.kind == "venv",
        hardware=framework.device(spec.cell.device).hardware,
    )


def _without_private_names(command: Sequence[str], redactor: Redactor) -> list[str]:
    """Redact a command so that it still runs: a shell finds a path such as `/home/*/venv/bin/python`."""
    if all(redactor.text(word) == word for word in command):
        return list(command)
    return ["sh", "-c", f'exec {" ".join(_for_shell(word, redactor) for word in command)} "$@"', "sh"]


def _for_shell(word: str, redactor: Redactor) -> str:
    if not word.startswith("/"):
        return shlex.quote(redactor.text(word))
    (top, *parts), (_, *masks) = word[1:].split("/"), redactor.name(word)[1:].split("/")
    kept = (shlex.quote(part) if part == mask else "*" for part, mask in zip(parts, masks, strict=True))
    return "/".join(["", shlex.quote(redactor.text(top)), *kept])
