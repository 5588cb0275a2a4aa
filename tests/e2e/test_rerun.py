"""The command that a report gives for running one cell again."""

import json
import shlex

from project import smoke_case

from harness.cli import main
from harness.report.rerun import run_command, selections
from harness.store.reader import find_run, read_run


def test_the_rerun_command_selects_its_cell_and_no_other(project, ort_python, capsys, monkeypatch):
    held = {"framework": "onnxruntime", "interpreter": ort_python}
    absent = {"framework": "onnxruntime", "interpreter": "nowhere/{version}/python"}
    blocks = {
        "mine, it's": {**held, "configs": {"a,b c": {}, "a": {}}},
        "absent": {**absent, "versions": ["1.21", "1.21.0", "1.21.0rc1", "latest"], "cases": ["a"]},
    }
    project.matrix({"a, $b": smoke_case(), "a": smoke_case()}, blocks)
    project.run()
    run = read_run(find_run(None, project.folder / "results"))
    assert {cell.version for cell in run.cells} == {"1.21.0", None} and len(run.cells) == 8
    narrowed = run.header.model_copy(
        update={"arguments": ["matrix.yaml", "--only", "case=a", "--only=config=a"]}
    )
    monkeypatch.chdir(project.folder)
    for header in (run.header, narrowed):
        for cell, selection in zip(run.cells, selections(run), strict=True):
            _, *arguments = shlex.split(" ".join([run_command(header), *selection]))
            assert main([*arguments, "--dry-run", "--format", "json"]) == 0
            assert [each["id"] for each in json.loads(capsys.readouterr().out)["cells"]] == [cell.id]
