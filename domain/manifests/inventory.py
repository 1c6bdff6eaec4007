"""Turns the input's documents into checked objects, one for each kind and name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from domain.apis.meta import Json, KubeObject
from domain.explain.left_out import Skipped
from domain.manifests import shapes
from domain.manifests.crd_shapes import crd_shape
from domain.manifests.kinds import KINDS, Kind, title_of
from domain.manifests.skipping import idle_hook, unread_workload

T = TypeVar("T", bound=KubeObject)

_OBJECT_FIELDS = {"apiVersion", "kind", "metadata", "spec"}
_POD_MAKERS = {"Pod", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"}

_Identity = tuple[type[KubeObject], str]


class ManifestError(ValueError):
    """Input that cannot be planned. The message names the file, the object and the field."""


@dataclass(frozen=True)
class Document:
    # Where a person would find it, such as `web.yaml:12`.
    source: str
    body: Any
    # A folder may hold other YAML, such as Helm's values. A file that was named may not.
    found_in_folder: bool = False
    file: str = ""

    def error(self, problem: str) -> ManifestError:
        return ManifestError(f"{self.source}: {self._title()}{problem}")

    def _title(self) -> str:
        if not isinstance(self.body, dict) or not isinstance(kind := self.body.get("kind"), str):
            return ""
        metadata = self.body.get("metadata")
        parts = (metadata.get("namespace"), metadata.get("name")) if isinstance(metadata, dict) else ()
        name = "/".join(str(part) for part in parts if part and isinstance(part, str | int | float))
        return f"{kind} {name}".strip()[:200] + ": "


def without_lists(documents: Iterable[Document]) -> Iterator[Document]:
    """Yields the documents in order, with each list replaced by its items and the empty ones left out."""
    for document in documents:
        waiting = [document]
        while waiting:
            current = waiting.pop()
            items = _items(current)
            if items is not None:
                waiting.extend(
                    replace(current, source=f"{current.source}, item {index + 1}", body=items[index])
                    for index in reversed(range(len(items)))
                )
            elif current.body not in (None, {}):
                yield current


def _items(document: Document) -> list[Any] | None:
    body = document.body
    if isinstance(body, list):
        return body
    if not isinstance(body, dict) or not isinstance(kind := body.get("kind"), str):
        return None
    if not kind.endswith("List"):
        _refuse_misspelt_list(document, kind)
        return None
    items = body.get("items")
    if items is None:
        if stray := sorted(map(str, body.keys() - {"apiVersion", "kind", "metadata", "items"})):
            # A custom resource may have such a name, as an AccessList has.
            if kind != "List" and kind.removesuffix("List") not in KINDS:
                return None
            raise document.error(f"{stray[0][:80]}: is not a field of a list; did you mean items?")
        return []
    if not isinstance(items, list):
        raise document.error("items: must be a list")
    if kind == "List":
        return items
    # The API's own lists name the kind once, not on each item.
    inherited = {"apiVersion": body.get("apiVersion"), "kind": kind.removesuffix("List")}
    return [inherited | item if isinstance(item, dict) else item for item in items]


def _refuse_misspelt_list(document: Document, kind: str) -> None:
    body = document.body
    metadata = body.get("metadata")
    # Every object has a name, and no list has one.
    named = isinstance(metadata, dict) and (metadata.get("name") or metadata.get("generateName"))
    if kind.lower() == "list" or (isinstance(body.get("items"), list) and not named):
        meant = shapes.closest(kind, dict.fromkeys(f"{each}List" for each in KINDS)) or "List"
        raise document.error(f"kind: there is no list of kind {shapes.shown(kind)}; did you mean {meant}?")


@dataclass
class Inventory:
    objects: defaultdict[type[KubeObject], dict[str, KubeObject]] = field(default_factory=lambda: defaultdict(dict))
    # How many objects of each kind were of no use, and by name those among them that would make pods.
    skipped: Counter[str] = field(default_factory=Counter)
    skipped_workloads: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _sources: dict[_Identity, str] = field(default_factory=dict)
    _files: dict[_Identity, str] = field(default_factory=dict)
    # Of each object that was given more than once, the version that the later ones are applied to, and its file.
    _originals: dict[_Identity, tuple[KubeObject, str]] = field(default_factory=dict)

    def of(self, model: type[T]) -> list[T]:
        return cast(list[T], list(self.objects[model].values()))

    def source_of(self, found: KubeObject) -> str:
        return self._sources.get((type(found), found.key), "the cluster")

    def file_of(self, found: KubeObject) -> str:
        """Returns the object's file, or an empty string for one that was read from a running cluster."""
        return self._files.get((type(found), found.key), "")

    def add(self, found: KubeObject, source: str, file: str = "") -> None:
        """Adds an object. It replaces an earlier one of its name, as it would when applied."""
        known, identity = self.objects[type(found)], (type(found), found.key)
        if earlier := known.get(found.key):
            self._originals.setdefault(identity, (earlier, self.file_of(earlier)))
            # A dump that follows a manifest shows the cluster, and is no edit of the manifest.
            if found.metadata.uid and not self._originals[identity][0].metadata.uid:
                self._originals[identity] = found, file
            if earlier != found:
                both = f"in {self.source_of(found)} and in {source}"
                self.notes.append(f"{title_of(found)} is {both}; the later one counts.")
        known[found.key] = found
        self._sources[identity], self._files[identity] = source, file

    def is_repeated(self, found: KubeObject) -> bool:
        return (type(found), found.key) in self._originals

    def edited(self, found: T) -> T | None:
        """Returns the object's first version, if a later one changes more than what the API server writes."""
        original, _ = self._originals.get((type(found), found.key), (found, ""))
        return None if original is found or _written(original) == _written(found) else cast(T, original)

    def is_applied_over(self, workload: KubeObject, pod: KubeObject) -> bool:
        """Whether the workload is a manifest to apply, and its pod comes from a dump or from the running cluster."""
        elsewhere = self.file_of(workload) != self.file_of(pod) and not self.is_repeated(workload)
        return elsewhere and (not workload.metadata.uid or not self.file_of(pod))

    def reverted(self, edited: Iterable[KubeObject], added: Iterable[KubeObject]) -> "Inventory":
        """Returns a copy with the first version of each `edited` object, and without the `added` ones."""
        objects = defaultdict(dict, {model: dict(of_kind) for model, of_kind in self.objects.items()})
        copy = Inventory(objects, _sources=dict(self._sources), _files=dict(self._files))
        for each in edited:
            objects[type(each)][each.key], copy._files[type(each), each.key] = self._originals[type(each), each.key]
        for each in added:
            del objects[type(each)][each.key]
        return copy


def _written(found: KubeObject) -> tuple[object, ...]:
    return found.labels, found.annotations, [value for name, value in found if name not in ("metadata", "status")]


def take_inventory(
    documents: Iterable[Document], crd_of: Callable[[str], Json], onto: Inventory | None = None
) -> Inventory:
    """Collects the documents' objects. Raises ManifestError for the first object that the API server would refuse."""

    @cache
    def shape_of(name: str) -> shapes.Shape:
        return KINDS[name].shape or crd_shape(crd_of(name))

    inventory = onto or Inventory()
    for number, document in enumerate(without_lists(documents)):
        body = document.body
        if _is_other_yaml(document):
            inventory.skipped["not a Kubernetes object"] += 1
        elif (kind := _kind_of(document)) is None:
            inventory.skipped[body["kind"]] += 1
            inventory.skipped_workloads.extend(filter(None, [unread_workload(body)]))
        else:
            found = _parse(document, kind, shape_of(body["kind"]), number)
            if (hook := idle_hook(found)) is None:
                inventory.add(found, document.source, document.file)
                continue
            inventory.skipped[hook] += 1
            if body["kind"] in _POD_MAKERS:
                why = f"no install or upgrade runs this {hook}"
                inventory.skipped_workloads.append(Skipped(body["kind"], found.key, why))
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
            raise document.error(f"kind: {version} has no kind {shapes.shown(name)}; did you mean {meant}?")
        return None
    group = _group(version)
    if version == kind.api_version or (kind.any_version and group == _group(kind.api_version)):
        return kind
    # Other projects reuse names such as Node and Job, always in a group with a dot.
    if "." in group and group != _group(kind.api_version):
        return None
    raise document.error(f"apiVersion: must be {kind.api_version}, not {shapes.shown(version)}")


@cache
def _misspelt_kind(name: str, version: str) -> str | None:
    group = _group(version)
    # With the version wrong too, only a mistake of case is certain. Other projects' groups have a dot.
    for known, kind in KINDS.items():
        if known.lower() == name.strip().lower() and ("." not in group or group == _group(kind.api_version)):
            return known
    return shapes.closest(name, {known: kind for known, kind in KINDS.items() if kind.api_version == version})


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _parse(document: Document, kind: Kind, shape: shapes.Shape, number: int) -> KubeObject:
    try:
        shapes.check(document.body, shape)
        return kind.model.model_validate(_named(document.body, number))
    except shapes.FieldError as error:
        raise document.error(str(error)) from None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise document.error(
            str(shapes.FieldError(first["msg"].removeprefix("Value error, "), *first["loc"]))
        ) from None


def _named(body: Json, number: int) -> Json:
    metadata = body["metadata"]
    if metadata.get("name"):
        return body
    if not metadata.get("generateName"):
        raise shapes.FieldError("is required", "metadata", "name")
    return {**body, "metadata": {**metadata, "name": f"{metadata['generateName']}{number}"}}
