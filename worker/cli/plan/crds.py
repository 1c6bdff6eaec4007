"""The chart's CRDs, against which Karpenter's kinds are checked offline."""

from pathlib import Path

from domain.apis.meta import Json
from worker.cli.plan.yaml_documents import YamlReader

_ROOT = Path(__file__).resolve().parents[3]
# In a checkout, and where the wheel puts them.
_FOLDERS = (_ROOT / "charts" / "tenon" / "files" / "crds", _ROOT / "sandbox" / "crds")


def crd_of(kind: str) -> Json:
    folder = next(folder for folder in _FOLDERS if folder.is_dir())
    (path,) = folder.rglob(f"{kind.lower()}*.yaml")
    crd: Json = next(YamlReader(path.name, []).documents(path.read_text(encoding="utf-8")))[1]
    return crd
