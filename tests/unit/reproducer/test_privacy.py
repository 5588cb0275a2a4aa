"""Private paths and names are masked without damaging the file that holds them."""

import shutil

from harness.cases.formats.paddle import read_pdmodel
from harness.frameworks import smoke_models
from harness.reproducer.model_files import copy_model
from harness.reproducer.privacy import Redactor


def test_a_paddle_model_loses_the_paths_in_its_stack_traces_and_still_reads(tmp_path):
    shutil.copy(smoke_models.FOLDER / "smoke.pdiparams", tmp_path / "m.pdiparams")
    trace = b'  File "/srv/mallory/train.py", line 7'
    # An unknown field, which a reader skips.
    (tmp_path / "m.pdmodel").write_bytes(
        (smoke_models.FOLDER / "smoke.pdmodel").read_bytes() + b"\x7a" + bytes([len(trace)]) + trace
    )
    original = read_pdmodel(tmp_path / "m.pdmodel")
    (tmp_path / "out").mkdir()
    copy = copy_model(original, (), tmp_path / "out", Redactor([], {}))
    assert b"mallory" not in copy.read_bytes() and b'/train.py", line 7' in copy.read_bytes()
    assert read_pdmodel(copy).inputs == original.inputs


def test_masking_keeps_names_apart_and_a_formats_own_words_whole(monkeypatch):
    monkeypatch.setenv("LOGNAME", "max")
    redactor = Redactor([], {})
    assert redactor.masked(b'<data max="1"/>') == b'<data max="1"/>'
    assert b"max" not in redactor.masked(b'<input_model value="/data/max/m.onnx"/>')
    assert len({redactor.name(f"/home/{user}/x") for user in ("alice", "bobby", "alice")}) == 2
    assert redactor.text("env.DB_PASSWORD=pw1 and threads=1") == "env.DB_PASSWORD=[removed] and threads=1"
