"""A script's `python` subprocess is the Python of the cell's own environment."""

SCRIPT = """
import subprocess
def load(device, config):
    command = ["python", "-c", "import onnxruntime; print(onnxruntime.__version__.split('.')[1])"]
    return lambda inputs: {"minor": int(subprocess.check_output(command))}
"""


def status_of(project, minor, block, **keys):
    project.write("app.py", SCRIPT)
    project.matrix({"s": {"script": "app.py", "expected": {"minor": minor}}}, {"onnxruntime": block}, **keys)
    (cell,) = project.run().cells
    return cell["status"], cell["message"]


def test_in_a_cached_environment(project):
    assert status_of(project, 19, {"versions": "1.19.0"}) == ("pass", None)


def test_in_an_interpreter(project, ort_python):
    assert status_of(project, 21, {"interpreter": ort_python}) == ("pass", None)


def test_in_a_container(contained):
    assert status_of(contained, 19, {"versions": "1.19.0"}, isolation="docker") == ("pass", None)
