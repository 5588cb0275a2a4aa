"""Made-up cells that have a log and a picture on disk."""

from made_up_runs import made_cell
from PIL import Image


def with_files(root, name, status="mismatch", pictures=("a.png",), **fields):
    (root / name).mkdir(parents=True)
    (root / name / "log.txt").write_text(f"start of {name}\n{'.' * 100_000}\nend of {name}")
    Image.frombytes("L", (len(name), 1), name.encode()).save(root / name / "a.png")
    output = {"name": "y", "status": status, "pictures": list(pictures)}
    return made_cell(status=status, case=name, outputs=[output], **{"folder": name, **fields})
