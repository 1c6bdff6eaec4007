"""Checks documents and turns them into objects, keeping one for each kind and name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar, cast

from pydantic import ValidationError

from domain.apis.meta import Json, KubeObject
from domain.manifests.crd_shapes import crd_shape
from domain.manifests.documents import Document, without_lists
from domain.manifests.kinds import KINDS, Kind
from domain.manifests.shapes import FieldError, Shape, check, closest, shown

T = TypeVar("T", bound=KubeObject)

_OBJECT_FIELDS = {"apiVersion", "kind", "metadata", "spec"}


@dataclass
class Inventory:
    objects: defaultdict[type[KubeObject], dict[str, KubeObject]] = field(default_factory=lambda: defaultdict(dict))
    # How many objects of each kind were of no use.
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    _sources: dict[tuple[type[KubeObject], str], str] = field(default_factory=dict)

    def of(self, model: type[T]) -> list[T]:
        return cast(list[T], list(self.objects[model].values()))

    def source_of(self, found: KubeObject) -> str:
        return self._sources[type(found), found.key]

    def add(self, found: KubeObject, source: str) -> None:
        """Adds an object. It replaces an earlier one of its name, as it would when applied."""
        known = self.objects[type(found)]
        if known.get(found.key, found) is not found and known[found.key] != found:
            title = f"{type(found).__name__} {found.key}"
            self.notes.append(f"{title} is in {self.source_of(found)} and in {source}; the later one counts.")
        known[found.key] = found
        self._sources[type(found), found.key] = source


def take_inventory(
    documents: Iterable[Document], crd_of: Callable[[str], Json], onto: Inventory | None = None
) -> Inventory:
    """Collects the documents' objects. Raises ManifestError for the first object that the API server would refuse."""

    @cache
    def shape_of(name: str) -> Shape:
        return KINDS[name].shape or crd_shape(crd_of(name))

    inventory = onto or Inventory()
    for number, document in enumerate(without_lists(documents)):
        body = document.body
        if _is_other_yaml(document):
            inventory.skipped["not a Kubernetes object"] += 1
        elif (kind := _kind_of(document)) is None:
            inventory.skipped[body["kind"]] += 1
        else:
            found = _parse(document, kind, shape_of(body["kind"]), number)
            if found.annotations.get("helm.sh/hook", "").startswith("test"):
                inventory.skipped["Helm test"] += 1
            else:
                inventory.add(found, document.source)
    return inventory


def _is_other_yaml(document: Document) -> bool:
    body = document.body
    # Chart.yaml has an apiVersion and nothing else of an object.
    return document.found_in_folder and not (isinstance(body, dict) and len(_OBJECT_FIELDS & body.keys()) > 1)


def _kind_of(document: Document) -> Kind | None:
    """Returns the document's kind, or None for a kind that a plan has no use for."""
    if not isinstance(document.body, dict):
        hint = "; it has no-break spaces where YAML needs plain ones" if "\xa0" in str(document.body) else ""
        raise document.error(f"is not a Kubernetes object: expected a mapping with apiVersion and kind{hint}")
    for required in ("kind", "apiVersion"):
        if not document.body.get(required) or not isinstance(document.body[required], str):
            raise document.error(f"{required}: is required, as text")
    name, version = document.body["kind"], document.body["apiVersion"]
    kind = KINDS.get(name)
    if kind is None:
        if meant := _misspelt_kind(name, version):
            raise document.error(f"kind: {version} has no kind {shown(name)}; did you mean {meant}?")
        return None
    group = _group(version)
    if version == kind.api_version or (kind.any_version and group == _group(kind.api_version)):
        return kind
    # Other projects reuse names such as Node and Job, always in a group with a dot.
    if "." in group and group != _group(kind.api_version):
        return None
    raise document.error(f"apiVersion: must be {kind.api_version}, not {shown(version)}")


@cache
def _misspelt_kind(name: str, version: str) -> str | None:
    return closest(name, {known: kind for known, kind in KINDS.items() if kind.api_version == version})


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _parse(document: Document, kind: Kind, shape: Shape, number: int) -> KubeObject:
    try:
        check(document.body, shape)
        return kind.model.model_validate(_named(document.body, number))
    except FieldError as error:
        raise document.error(str(error)) from None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise document.error(str(FieldError(first["msg"].removeprefix("Value error, "), *first["loc"]))) from None


def _named(body: Json, number: int) -> Json:
    metadata = body["metadata"]
    if metadata.get("name"):
        return body
    if not metadata.get("generateName"):
        raise FieldError("is required", "metadata", "name")
    return {**body, "metadata": {**metadata, "name": f"{metadata['generateName']}{number}"}}
