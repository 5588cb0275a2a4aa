"""Exporting a run as an archive, and refusing archives that are damaged or unsafe."""

import gzip
import io
import tarfile
import tempfile
from pathlib import Path

import pytest

pytest_plugins = ["machine_fixtures"]


@pytest.fixture
def refusal(machines, monkeypatch):
    """Merges an archive, and checks that it is refused and leaves nothing behind."""
    (scratch := machines.folder / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def merge(archive, *options):
        before = set(machines.folder.rglob("*"))
        refused = machines.command("merge", machines.base_run, archive, *options)
        assert (refused.code, refused.out) == (2, "")
        assert set(machines.folder.rglob("*")) == before
        assert Path(archive).name in refused.err
        return refused.err

    return merge


def with_entry(machines, name, content=b"", **fields):
    entry = tarfile.TarInfo(name)
    for key, value in {"size": len(content), **fields}.items():
        setattr(entry, key, value)
    with tarfile.open("made.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(machines.base_run, "run")
        archive.addfile(entry, io.BytesIO(content))
    return "made.tar.gz"


def test_report_prints_an_archive_as_it_prints_the_folder(machines):
    exported = machines.command("export", "--results", machines.base_run.parent)
    archive = machines.folder / f"{machines.base_run.name}.tar.gz"
    assert (exported.code, exported.out) == (0, f"{archive}\n")
    packed, plain = machines.command("report", archive), machines.command("report", machines.base_run)
    assert (packed.code, packed.out) == (1, plain.out.replace(str(machines.base_run), str(archive)))


def test_export_says_where_it_can_not_write(machines):
    refused = machines.command("export", machines.base_run, "--out", "missing/run.tar.gz")
    assert (refused.code, "can't write missing/run.tar.gz" in refused.err) == (2, True)


@pytest.mark.parametrize("name", ["{here}/escaped", "../../escaped", "run/cells/../../../../escaped"])
def test_an_entry_outside_the_folder_is_refused(machines, refusal, name):
    assert "is outside the run's folder" in refusal(
        with_entry(machines, name.format(here=machines.folder), b"x")
    )


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE, tarfile.FIFOTYPE])
def test_links_and_devices_are_refused(machines, refusal, kind):
    archive = with_entry(machines, "run/cells/x/log.txt", type=kind, linkname=str(machines.folder))
    assert "is not a plain file" in refusal(archive)


def test_limits_hold_until_they_are_raised(machines, refusal):
    archive = with_entry(machines, "run/ignored.bin", bytes(2 << 20))
    assert "past the limit of 2 MiB" in refusal(archive, "--max-mib", 2)
    assert "more entries than the limit of 5" in refusal(archive, "--max-entries", 5)
    assert len(machines.merge(archive, "--max-mib", 3).cells) == 8


def test_bytes_that_no_entry_declares_are_bounded_too(machines, refusal):
    assert "damaged" in refusal(with_entry(machines, "run/x", pax_headers={"comment": "x" * (1 << 20)}))
    archive = machines.export(machines.base_run)
    archive.write_bytes(archive.read_bytes() + gzip.compress(bytes(1 << 20)))
    assert "damaged" in refusal(archive)


@pytest.mark.parametrize("kept", [2, 40, 2000, -4])
def test_a_truncated_archive_is_refused(machines, refusal, kept):
    archive = machines.export(machines.base_run)
    archive.write_bytes(archive.read_bytes()[:kept])
    assert "cut short or damaged" in refusal(archive)


def test_other_files_are_refused(machines, refusal):
    Path("notes.txt").write_text("hello")
    assert "not the archive of a run" in refusal("notes.txt")
    assert "exactly one run" in refusal(with_entry(machines, "second/run.json", b"{}"))
    assert "damaged" in refusal(with_entry(machines, "run/run.json", b"{}"))
