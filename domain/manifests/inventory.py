"""Turns the input's documents into checked objects, one for each kind and name."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from domain.apis.cel import compile_cel
from domain.apis.meta import Json, KubeObject
from domain.manifests import shapes
from domain.manifests.kinds import KINDS, Kind

_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}

T = TypeVar("T", bound=KubeObject)

_OBJECT_FIELDS = {"apiVersion", "kind", "metadata", "spec"}


class ManifestError(ValueError):
    """Input that cannot be planned. The message names the file, the object and the field."""


@dataclass(frozen=True)
class Document:
    # Where a person would find it, such as `web.yaml:12`.
    source: str
    body: Any
    # A folder may hold other YAML, such as Helm's values. A file that was named may not.
    found_in_folder: bool = False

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
                    Document(f"{current.source}, item {index + 1}", items[index], current.found_in_folder)
                    for index in reversed(range(len(items)))
                )
            elif current.body not in (None, {}):
                yield current


def _items(document: Document) -> list[Any] | None:
    body = document.body
    if isinstance(body, list):
        return body
    if not isinstance(body, dict) or not isinstance(kind := body.get("kind"), str) or not kind.endswith("List"):
        return None
    items = body.get("items")
    if items is None:
        return []
    if not isinstance(items, list):
        raise document.error("items: must be a list")
    if kind == "List":
        return items
    # The API's own lists name the kind once, not on each item.
    inherited = {"apiVersion": body.get("apiVersion"), "kind": kind.removesuffix("List")}
    return [inherited | item if isinstance(item, dict) else item for item in items]


def crd_shape(crd: Json) -> shapes.Shape:
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return shapes.kube_object(
        {"spec": _shape(schema["properties"]["spec"])}, required=" ".join(schema.get("required", ()))
    )


def _shape(schema: Json) -> shapes.Shape:
    if schema.get("x-kubernetes-int-or-string"):
        return shapes.QUANTITY
    each = schema.get("items") or schema.get("additionalProperties")
    return shapes.Shape(
        _TYPES[schema["type"]],
        fields={name: _shape(inner) for name, inner in schema.get("properties", {}).items()},
        required=tuple(schema.get("required", ())),
        each=_shape(each) if each else None,
        rules=tuple(_rules(schema)),
    )


def _rules(schema: Json) -> Iterator[shapes.Rule]:
    most = schema.get("maxLength") or schema.get("maxItems") or schema.get("maxProperties")
    if most or "minLength" in schema:
        yield shapes.sized(schema.get("minLength", 0), most)
    if "enum" in schema:
        yield shapes.among(*schema["enum"])
    if "pattern" in schema:
        about = f" ({schema['description'].rstrip('.')})" if "description" in schema else ""
        yield shapes.matching(schema["pattern"], f"in the form that this field takes{about}")
    if "minimum" in schema:
        yield shapes.between(schema["minimum"], schema.get("maximum", 2**63 - 1))
    for validation in schema.get("x-kubernetes-validations", ()):
        # A rule about a change has nothing to judge in a file.
        if "oldSelf" not in validation["rule"]:
            yield _cel_rule(validation["rule"], validation["message"])


@cache
def _cel_rule(expression: str, message: str) -> shapes.Rule:
    program = compile_cel(expression)

    # The NodeClaims of a dump repeat the same few requirements.
    @lru_cache(maxsize=4096)
    def problem(value_as_json: str) -> str | None:
        try:
            return None if program.execute({"self": json.loads(value_as_json, object_hook=_without_nulls)}) else message
        except ValueError:
            return "holds text that is not valid Unicode, or a number that is too large"

    return lambda value: problem(json.dumps(value))


def _without_nulls(mapping: Json) -> Json:
    """Drops nulls, as the API server does before it applies a rule."""
    return {key: value for key, value in mapping.items() if value is not None}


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
    def shape_of(name: str) -> shapes.Shape:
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
