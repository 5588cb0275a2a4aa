"""Copies of a real run that say they ran elsewhere."""

import json
import shutil
from pathlib import Path

from project import Finished

from harness.cli import main
from harness.store.reader import safe_name

BROKEN = "m/onnxruntime/1.19.0/cpu/default"
BROKEN_ON_CUDA = "m/onnxruntime/1.19.0/cuda/default"
CPU = {"cpu": "Xeon", "cpu_features": ["avx2"], "cores": 8, "gpus": [], "variables": {}}
RIGHT = {"status": "pass", "symptoms": [], "message": None}


class Machines:
    def __init__(self, real_run, folder, capsys):
        self.real_run, self.folder, self._capsys = real_run, folder, capsys

    def command(self, *arguments):
        return Finished(main(list(map(str, arguments))), *self._capsys.readouterr())

    def merge(self, *runs):
        return self.command("merge", "--format", "json", *runs)

    def export(self, run):
        return Path(self.command("export", run).out.strip())

    def copy(self, host, day=1, gpu=None, driver="535", right=False, header=None, change=None, **facts):
        """With a `gpu`, each cuda cell has the result of its cpu cell. `change` gives a cell's new fields."""
        folder = self.folder / "elsewhere" / f"202601{day:02}-{host}"
        stored = json.loads((self.real_run / "run.json").read_bytes())
        cards = [{"name": gpu, "vendor": "nvidia", "driver": driver}] if gpu else []
        machine = {**stored["host"], **CPU, "name": host, "gpus": cards, **facts}
        planned = []
        for identity in stored["planned"]:
            on_card = gpu is not None and "/cuda/" in identity
            source = (
                self.real_run / "cells" / safe_name(identity.replace("/cuda/", "/cpu/") if gpu else identity)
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
    return lambda cell: {"environment": cell["environment"] and {**cell["environment"], **facts}}
