"""The documents of the input, and the objects in them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any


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
