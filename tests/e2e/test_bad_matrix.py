"""The command refuses a release that the real index does not have."""

GOOD = """\
cases:
  m:
    model: m.onnx
frameworks:
  onnxruntime:
    versions: [1.18.1]
    devices: [cpu]
"""


def test_the_command_exits_2_with_the_message_on_stderr_and_makes_no_run(project):
    project.write("matrix.yaml", GOOD.replace("1.18.1", "1.18.7"))
    finished = project.run()
    assert (finished.code, finished.out) == (2, "")
    assert finished.err.startswith("error: matrix.yaml:6: onnxruntime has no release 1.18.7\n")
    assert not (project.folder / "results").exists()
