"""Reads the CRDs of this release, which are package data. In a checkout, `worker/crds` links to the chart's."""

from pathlib import Path

import worker
from domain.apis.meta import Json
from worker.cli.plan.yaml_documents import YamlReader


def crd_of(kind: str) -> Json:
    (path,) = Path(worker.__file__).with_name("crds").rglob(f"{kind.lower()}*.yaml")
    crd: Json = next(YamlReader(path.name, []).documents(path.read_text(encoding="utf-8")))[1]
    return crd
