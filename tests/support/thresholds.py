"""Lowers the waits of the commands that a test starts, so that a pause need not last for minutes."""

import os


def lower_thresholds(project, constants):
    """Set module constants, given by their full names, in every command that the project starts."""
    lines = [f"import {name.rpartition('.')[0]}; {name} = {value!r}" for name, value in constants.items()]
    folder = project.write("thresholds/sitecustomize.py", "\n".join(lines)).parent
    paths = [str(folder), project.variables.get("PYTHONPATH")]
    project.variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
