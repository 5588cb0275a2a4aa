"""Lists the names that users' scripts can rely on: commands, options, matrix keys, columns and JSON keys.

Each name is one line of text, so that two lists can be compared as sets. The lists are read from click, the
JSON Schema, the records and real output. Run this file to print them for the installed infermatrix.
"""

import io
import json
import shutil
import tempfile
import threading
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import click

from harness.cli import command, main
from harness.domain.changes import Diff
from harness.domain.investigation import Bisection, Diagnosis
from harness.domain.results import CellResult, RunHeader
from harness.frameworks import FRAMEWORKS

TESTS = Path(__file__).parent.parent
MODEL = TESTS.parent / "examples" / "cases" / "pad-avgpool-fusion" / "model.onnx"
COMMON_CONFIG = {"threads": "1", "env": {"NAME": "value"}}


def command_names(folder):
    """Yield every command and option, and how each is given."""
    root = click.Context(command, info_name="infermatrix", **command.context_settings)
    verbs = {name: command.get_command(root, name) for name in command.list_commands(root)}
    for verb, found in {"infermatrix": command, **verbs}.items():
        yield verb
        for parameter in found.get_params(click.Context(found, root)):
            if isinstance(parameter, click.Argument):
                yield from _argument_names(verb, parameter)
            else:
                yield from _option_names(verb, parameter)


def _argument_names(verb, argument):
    yield f"{verb} takes an argument"
    if argument.nargs == -1:
        yield f"{verb} takes several arguments"
    if not argument.required:
        yield f"{verb} needs no argument"


def _option_names(verb, option):
    facts = ["is a flag" if option.is_flag or option.count else "takes a value"]
    facts += ["can be repeated"] if option.multiple else []
    facts += [f"reads {option.envvar}"] if option.envvar else []
    facts += [f"accepts {choice}" for choice in getattr(option.type, "choices", ())]
    return [f"{verb} {name} {fact}" for name in option.opts + option.secondary_opts for fact in facts]


def matrix_names(folder):
    """List every key of a matrix file by its path, with the values of those that are a choice."""
    return _schema_paths(json.loads(_printed("schema")), "matrix")


def framework_names(folder):
    """Yield every framework's devices, packages and config keys."""
    for name, framework in FRAMEWORKS.items():
        yield from (f"{name} device {device}" for device in framework.devices)
        yield from (f"{name} package {package}" for package in framework.packages)
        yield from (f"{name} config {key}" for key in framework.options)
        for key, value in COMMON_CONFIG.items():
            framework.parse_setting(key, value)
            yield f"{name} config {key}"
        if framework.pass_through:
            yield f"{name} passes other config keys on"


def record_names(folder):
    """Yield every key of the JSON records by its path, with the values of those that are a choice."""
    records = {"run": RunHeader, "cell": CellResult, "bisect": Bisection, "diagnose": Diagnosis, "diff": Diff}
    for name, record in records.items():
        yield from _schema_paths(record.model_json_schema(), name, inner_records=records.values())


def output_names(folder):
    """Yield the CSV columns and the outer JSON keys that the commands really print."""
    results = ["--results", folder / "results"]
    run = shutil.copytree(TESTS / "stored_runs" / "schema-1", folder / "run")
    matrix = _write_matrix(folder)
    tables = {
        "run": ["report", run, *results],
        "dry-run": ["run", matrix, "--dry-run"],
        "doctor": ["doctor"],
        "diff": ["diff", run, run, "--no-timing", *results],
        "bisect": ["bisect", matrix, "--all", *results],
        "diagnose": ["diagnose", matrix, "--version", "1.21.0", "--out", folder / "reproducer", *results],
    }
    for name, arguments in tables.items():
        yield from _json_keys(json.loads(_printed(*arguments, "--format", "json")), name)
        columns = _printed(*arguments, "--format", "csv").splitlines()[0].split(",")
        # Programs read CSV by position too, so a new column goes at the end.
        yield from (f"{name} CSV column {position} is {each}" for position, each in enumerate(columns, 1))


def webhook_names(folder):
    """Yield the keys that a webhook receives."""
    nightly = ["nightly", _write_matrix(folder), "--no-timing", "--results", folder / "results"]
    _printed(*nightly)
    for style in ("json", "slack"):
        # Pretend that the earlier nights passed, so that there is a change to send.
        for path in folder.glob("results/*/cells/*/cell.json"):
            path.write_text(json.dumps({**json.loads(path.read_bytes()), "status": "pass"}))
        with _receiving() as server:
            url = f"http://127.0.0.1:{server.server_port}/"
            _printed(*nightly, "--webhook", url, "--webhook-format", style)
        yield from _json_keys(server.body, f"webhook {style}")


SECTIONS = {
    "commands": command_names,
    "matrix": matrix_names,
    "frameworks": framework_names,
    "records": record_names,
    "output": output_names,
    "webhook": webhook_names,
}


def _write_matrix(folder):
    """Write a matrix whose interpreters are missing, so that every command ends at once, with no index."""
    files = {"model": MODEL, **{key: MODEL.with_name(f"{key}.npz") for key in ("inputs", "expected")}}
    block = {"versions": ["1.21.0", "1.22.0"], "interpreter": folder / "{version}" / "python"}
    matrix = {"no_index": True, "cases": {"net": files}, "frameworks": {"onnxruntime": block}}
    (folder / "matrix.yaml").write_text(json.dumps(matrix, default=str))
    return folder / "matrix.yaml"


def _printed(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        main(list(map(str, arguments)))
    assert out.getvalue(), err.getvalue()
    return out.getvalue()


def _json_keys(document, name):
    for key, value in document.items():
        yield f"{name}.{key}"
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield from (f"{name}.{key}[].{inner}" for inner in value[0])


def _schema_paths(schema, name, inner_records=()):
    """Walk a JSON Schema. The keys of `inner_records` are left out, since they are listed on their own."""
    listed = {record.__name__: record for record in inner_records}

    def walk(node, path):
        if not isinstance(node, dict):
            return
        if "$ref" in node:
            definition = node["$ref"].rpartition("/")[2]
            if definition in listed:
                yield f"{path} is a {definition}"
            else:
                yield from walk(schema["$defs"][definition], path)
        for value in [node["const"]] if "const" in node else node.get("enum", ()):
            yield f"{path} can be {value}"
        for key, child in node.get("properties", {}).items():
            yield f"{path}.{key}"
            yield from walk(child, f"{path}.{key}")
        for child in node.get("anyOf", []) + node.get("oneOf", []):
            yield from walk(child, path)
        yield from walk(node.get("items"), f"{path}[]")
        yield from walk(node.get("additionalProperties"), f"{path}.*")

    return walk(schema, name)


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def _receiving():
    with HTTPServer(("127.0.0.1", 0), _Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


if __name__ == "__main__":
    sections = {}
    for section, list_names in SECTIONS.items():
        with tempfile.TemporaryDirectory() as temporary:
            sections[section] = list(dict.fromkeys(list_names(Path(temporary))))
    print(json.dumps(sections, indent=1))
