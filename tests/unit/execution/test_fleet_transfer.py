"""What a Dask worker makes of the files and the requests that it is sent."""

import tarfile

from docker.utils import create_archive

from harness.domain.packages import Indexes
from harness.domain.plan import ContainerSpec, DockerfileImage, Sandbox
from harness.envs.docker.dockerfile_image import context_of
from harness.execution.dask.packed_spec import PackedSpec
from harness.execution.dask.service import Request, WorkerFault, _close, serve
from harness.execution.dask.transfer import BlobStore, Packer


def build_context(dockerfile):
    """Describe each entry of the archive that the engine is given."""
    with (
        create_archive(str(dockerfile.parent), context_of(dockerfile)) as file,
        tarfile.open(fileobj=file) as archive,
    ):
        return {
            each.name: (
                each.type,
                each.mode,
                each.linkname,
                each.isreg() and archive.extractfile(each).read(),
            )
            for each in archive
        }


def test_a_dockerfiles_context_is_the_same_on_a_worker(tmp_path):
    top = tmp_path / "context"
    for folder in ("empty/inner", "real"):
        (top / folder).mkdir(parents=True)
    texts = {"my.Dockerfile": "FROM x\nCOPY . /x", ".dockerignore": ".dockerignore\nmy.*\nskip", "skip": ""}
    for name, text in {**texts, "real/key": "text"}.items():
        (top / name).write_text(text)
    (top / "real/key").chmod(0o600)
    for name, target in {"to-folder": "real", "to-file": "real/key", "dangling": "../nowhere"}.items():
        (top / name).symlink_to(target)
    image = DockerfileImage(top / "my.Dockerfile", (), Indexes())
    packed = PackedSpec.of(ContainerSpec("onnxruntime", image, Sandbox()), Indexes(), packer := Packer())
    store = BlobStore(tmp_path / "lasting", tmp_path / "scratch")
    for blob, path in packer.sources.items():
        store.receive(blob, 0, path.read_bytes())

    there = build_context(packed.unpacked(Indexes(), store.folder_of).image.path)
    assert there == build_context(image.path)
    assert set(there) - {".dockerignore"} == {
        "empty",
        "empty/inner",
        "real",
        "real/key",
        "to-folder",
        "to-file",
        "dangling",
    }


def test_a_request_to_a_closed_service_gives_a_reason():
    _close("closed client", True)
    answer = serve(Request("closed client", "idle", ()))
    assert isinstance(answer, WorkerFault) and answer.cause == "the worker's service was stopped"
