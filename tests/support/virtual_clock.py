"""Gives ONNX Runtime a clock that only inference moves, so that tests of speed agree on any machine."""

CLOCK = """\
import time, numpy, onnxruntime
now, real_run = [0.0], onnxruntime.InferenceSession.run
version = tuple(map(int, onnxruntime.__version__.split(".")))
def run(self, *arguments):
    now[0] += ({milliseconds}) / 1000
    return real_run(self, *arguments)
time.perf_counter = lambda: now[0]
onnxruntime.InferenceSession.run = run
"""


def clocked(project, milliseconds):
    """Return configs under which an inference takes `milliseconds`.

    That is a Python expression, which may use `numpy` and the release's `version` as a tuple.
    """
    project.write("clock/sitecustomize.py", CLOCK.format(milliseconds=milliseconds))
    return {"default": {"env": {"PYTHONPATH": str(project.folder / "clock")}}}
