"""Real releases under a clock that only inference moves, so that a test of speed depends on no machine."""

CLOCK = """\
import time, numpy, onnxruntime
now, honest = [0.0], onnxruntime.InferenceSession.run
version = tuple(map(int, onnxruntime.__version__.split(".")))
def run(self, *arguments):
    now[0] += ({milliseconds}) / 1000
    return honest(self, *arguments)
time.perf_counter = lambda: now[0]
onnxruntime.InferenceSession.run = run
"""


def clocked(project, milliseconds):
    """Configs under which a run takes this expression, of `version` and `numpy`."""
    project.write("clock/sitecustomize.py", CLOCK.format(milliseconds=milliseconds))
    return {"default": {"env": {"PYTHONPATH": str(project.folder / "clock")}}}
