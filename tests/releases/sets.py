"""What each release left behind: its workflows' histories, and what it stored in Kubernetes and on Linode."""

import json
import lzma
from pathlib import Path

FOLDER = Path(__file__).parent / "sets"
CONTRACTS = Path(__file__).parent / "contracts"
# Users run these, so what they stored is never recorded again.
RELEASED = ("0.1.0", "0.2.0")
_HISTORIES, _STORED = "histories.json.xz", "stored.json"


def releases():
    return sorted(each.parent.name for each in FOLDER.glob(f"*/{_HISTORIES}"))


def histories_of(release):
    """Each has its `workflowId` and its `events`."""
    return json.loads(lzma.decompress((FOLDER / release / _HISTORIES).read_bytes()))


def stored_by(release):
    return json.loads((FOLDER / release / _STORED).read_text())


def contract_of(release):
    return json.loads((CONTRACTS / f"{release}.json").read_text())


def save_contract(release, contract):
    """One line for each name, so that a diff shows which of them changed."""
    groups = (
        f' "{group}": {{\n'
        + ",\n".join(f'  "{name}": {json.dumps(each)}' for name, each in sorted(named.items()))
        + "\n }"
        for group, named in contract.items()
    )
    (CONTRACTS / f"{release}.json").write_text("{\n" + ",\n".join(groups) + "\n}\n")


def save(release, histories, stored):
    (FOLDER / release).mkdir(parents=True, exist_ok=True)
    (FOLDER / release / _HISTORIES).write_bytes(lzma.compress(json.dumps(histories).encode(), preset=9))
    (FOLDER / release / _STORED).write_text(json.dumps(stored, indent=1, sort_keys=True) + "\n")
