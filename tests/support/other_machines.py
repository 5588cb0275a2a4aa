"""Copies of one run that claim to have run on other machines."""

import json
import shutil
from contextlib import closing
from itertools import product
from pathlib import Path

from project import ROOT, Finished

from harness.cli import main
from harness.store.reader import read_run, safe_name
from harness.store.writer import RunWriter, new_run_folder

BROKEN = "m/onnxruntime/1.19.0/cpu/default"
BROKEN_ON_CUDA = "m/onnxruntime/1.19.0/cuda/default"
CPU = {"cpu": "Xeon", "cpu_features": ["avx2"], "cores": 8, "gpus": [], "variables": {}}
RIGHT = {"status": "pass", "symptoms": [], "message": None}


def write_base_run(results):
    """Store a run of eight cells, made from the records of a real one, and return its folder.

    1.18.1 passes, and 1.19.0 is wrong except with the config `plain`. The machine has no GPU.
    """
    stored = read_run(ROOT / "tests" / "stored_runs" / "schema-1")
    right, wrong, no_gpu = stored.cells
    configs = {"default": {}, "plain": {"graph_optimization_level": "ORT_DISABLE_ALL"}}
    header = stored.header.model_copy(update={"cases": {"m": stored.header.cases["pad-pool"]}, "planned": []})
    with closing(RunWriter(new_run_folder(results), header)) as writer:
        for config, version, device in product(configs, ("1.18.1", "1.19.0"), ("cpu", "cuda")):
            identity = f"m/onnxruntime/{version}/{device}/{config}"
            model = no_gpu if device == "cuda" else wrong if identity == BROKEN else right
            fields = {"id": identity, "case": "m", "version": version, "requested": version, "config": config}
            fields |= {"settings": configs[config], "known": False, "known_reason": None, "latency": None}
            files = {path.name: path for path in Path(stored.folder, model.folder).iterdir()}
            writer.add(model.model_copy(update=fields), files)
    return writer.folder


class Machines:
    """Runs commands in this process, on copies of `base_run` that claim to come from other machines."""

    def __init__(self, base_run, folder, capsys):
        self.base_run, self.folder, self._capsys = base_run, folder, capsys

    def command(self, *arguments):
        return Finished(main(list(map(str, arguments))), *self._capsys.readouterr())

    def merge(self, *runs):
        return self.command("merge", "--format", "json", *runs)

    def export(self, run):
        return Path(self.command("export", run).out.strip())

    def copy(self, host, day=1, gpu=None, driver="535", right=False, header=None, change=None, **facts):
        """Copy the base run as if `host` had run it, and return the copy's folder.

        With a `gpu`, each cuda cell gets the result of its cpu cell. With `right`, every mismatch passes.
        `change` returns a cell's new fields, or None to drop the cell.
        """
        folder = self.folder / "elsewhere" / f"202601{day:02}-{host}"
        stored = json.loads((self.base_run / "run.json").read_bytes())
        cards = [{"name": gpu, "vendor": "nvidia", "driver": driver}] if gpu else []
        machine = {**stored["host"], **CPU, "name": host, "gpus": cards, **facts}
        planned = []
        for identity in stored["planned"]:
            on_card = gpu is not None and "/cuda/" in identity
            source = (
                self.base_run / "cells" / safe_name(identity.replace("/cuda/", "/cpu/") if gpu else identity)
            )
            cell = {**json.loads((source / "cell.json").read_bytes()), "id": identity, "host": host}
            if on_card:
                cell |= {"device": "cuda", "hardware": gpu, "driver": driver}
            elif cell["device"] == "cpu":
                cell["hardware"] = machine["cpu"]
            if cell["status"] == "mismatch" and (right or (gpu and not on_card)):
                cell |= RIGHT
            changes = change(cell) if change else {}
            if changes is not None:
                cell |= changes
                cell["folder"] = f"cells/{safe_name(cell['id'])}"
                target = shutil.copytree(source, folder / cell["folder"])
                (target / "cell.json").write_text(json.dumps(cell | changes))
                planned.append(cell["id"])
        time = f"2026-01-{day:02}T00:00:00+00:00"
        stored |= {"host": machine, "started": time, "finished": time, "planned": planned, **(header or {})}
        (folder / "run.json").write_text(json.dumps(stored))
        return folder


def in_environment(**facts):
    """Return a `change` that sets these fields of each cell's environment."""
    return lambda cell: {"environment": cell["environment"] and {**cell["environment"], **facts}}
