"""What each release left behind: its workflows' histories, and what it stored in Kubernetes and on Linode."""

import json
import lzma
from pathlib import Path

FOLDER = Path(__file__).parent / "sets"
_HISTORIES, _STORED = "histories.json.xz", "stored.json"


def releases():
    return sorted(each.parent.name for each in FOLDER.glob(f"*/{_HISTORIES}"))


def histories_of(release):
    """Each has its `workflowId` and its `events`."""
    return json.loads(lzma.decompress((FOLDER / release / _HISTORIES).read_bytes()))


def stored_by(release):
    return json.loads((FOLDER / release / _STORED).read_text())


def save(release, histories, stored):
    (FOLDER / release).mkdir(parents=True, exist_ok=True)
    (FOLDER / release / _HISTORIES).write_bytes(lzma.compress(json.dumps(histories).encode(), preset=9))
    (FOLDER / release / _STORED).write_text(json.dumps(stored, indent=1, sort_keys=True) + "\n")
