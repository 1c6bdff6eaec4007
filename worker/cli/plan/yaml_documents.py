"""YAML as kubectl reads it, built from libyaml's events.

PyYAML's own loader disagrees with kubectl on `1e3`, `y`, `12:30` and dates, recurses in C on deep input, and
cannot bound what aliases expand to.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import yaml

from worker.errors import UserError

DEEPEST = 200
MOST_ALIASED_VALUES = 5_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("~ null", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 100
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_MERGE = object()
_HINTS = {
    "{{": "if this is a Helm template, render it with `helm template` first",
    "```": "remove the Markdown fence",
    "\t": "indent with spaces, not tabs",
    "\xa0": "replace the no-break spaces with plain ones",
}


def whole_if_possible(number: float) -> int | float:
    """kubectl sends `3.0` and `1e3` on as whole numbers."""
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


@lru_cache(maxsize=8192)
def _plain_scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text == "<<":
        return _MERGE
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    digits = text.replace("_", "")
    if found := _INTEGER.fullmatch(digits):
        return int(digits, 8 if found["octal"] else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return whole_if_possible(number)
    return text


@dataclass(slots=True)
class _Collection:
    """A mapping or list that is still being read."""

    value: Any
    anchor: str | None
    values_before: int
    key: Any = None
    # Keys that a merge brought, which a later line may override without remark.
    merged: frozenset[str] = frozenset()


@dataclass
class YamlReader:
    source: str
    notes: list[str]
    _open: list[_Collection] = field(default_factory=list)
    # Each anchor's value, and how many values it holds when written out.
    _anchors: dict[str, tuple[Any, int]] = field(default_factory=dict)
    _values: int = 0
    _aliased_values: int = 0

    def documents(self, text: str) -> Iterator[tuple[int, Any]]:
        """Each document with the line on which it starts."""
        try:
            yield from self._documents(_LOADER(text))
        except yaml.MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
            hint = _hint(text, error.problem_mark.line if error.problem_mark else 0)
            raise UserError(f"{self.source}{line}: is not valid YAML: {error.problem}{began}{hint}") from None
        except yaml.reader.ReaderError as error:
            raise UserError(f"{self.source}: is not valid YAML: {error.reason}, at byte {error.position}") from None

    def _documents(self, parser: Any) -> Iterator[tuple[int, Any]]:
        first_line = 1
        while (event := parser.get_event()) is not None:
            kind = type(event)
            if kind is yaml.ScalarEvent:
                value = self._scalar(event)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._begin(event, {} if kind is yaml.MappingStartEvent else [])
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                value = self._end()
            elif kind is yaml.AliasEvent:
                value = self._alias(event)
            else:
                if kind is yaml.DocumentStartEvent:
                    first_line = parser.peek_event().start_mark.line + 1
                continue
            if self._open:
                self._put(value, event)
            else:
                yield first_line, value

    def _error(self, event: Any, problem: str) -> UserError:
        return UserError(f"{self.source}:{event.start_mark.line + 1}: {problem}")

    def _scalar(self, event: Any) -> Any:
        self._values += 1
        plain = event.implicit[0] if event.tag is None else event.tag in _TYPED_TAGS
        value = _plain_scalar(event.value) if plain else event.value
        if value is _MERGE and not (self._open and type(self._open[-1].value) is dict and self._open[-1].key is None):
            value = event.value
        if event.anchor and value is not _MERGE:
            self._anchors[event.anchor] = value, 1
        return value

    def _begin(self, event: Any, empty: Any) -> None:
        if len(self._open) >= DEEPEST:
            raise self._error(event, f"is nested more than {DEEPEST} levels deep")
        self._open.append(_Collection(empty, event.anchor, self._values))
        self._values += 1

    def _end(self) -> Any:
        done = self._open.pop()
        if done.anchor:
            self._anchors[done.anchor] = done.value, self._values - done.values_before
        return done.value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f"the alias *{event.anchor} names no anchor that ends before it")
        value, size = self._anchors[event.anchor]
        self._values += size
        self._aliased_values += size
        if self._aliased_values > MOST_ALIASED_VALUES:
            raise self._error(event, f"its aliases expand to more than {MOST_ALIASED_VALUES:,} values")
        return value

    def _put(self, value: Any, event: Any) -> None:
        parent = self._open[-1]
        if type(parent.value) is list:
            parent.value.append(value)
        elif parent.key is None:
            parent.key = value if type(value) is str or value is _MERGE else self._key_text(value, event)
        else:
            key, parent.key = parent.key, None
            if key is _MERGE:
                self._merge(parent, value, event)
                return
            if key in parent.value and key not in parent.merged:
                self._repeated(parent, key, event)
            parent.value[key] = value

    def _key_text(self, key: Any, event: Any) -> str:
        if isinstance(key, dict | list):
            raise self._error(event, f"a key must be text; {_HINTS['{{']}")
        return "null" if key is None else str(key).lower()

    def _merge(self, parent: _Collection, value: Any, event: Any) -> None:
        incoming: dict[str, Any] = {}
        for mapping in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(mapping, dict):
                raise self._error(event, "<< merges only mappings")
            incoming |= mapping
        # Unlike the YAML standard, kubectl lets a merge override the lines above it.
        for key in sorted((incoming.keys() & parent.value.keys()) - parent.merged):
            self._note_override(key, event)
        parent.value |= incoming
        parent.merged |= incoming.keys()

    def _repeated(self, parent: _Collection, key: str, event: Any) -> None:
        # kubectl would silently drop the first of two objects that run together.
        if parent is self._open[0] and key in ("apiVersion", "kind", "metadata"):
            raise self._error(event, f"{key} appears twice; is a --- missing between two objects?")
        self._note_override(key, event)

    def _note_override(self, key: str, event: Any) -> None:
        place = f"{self.source}:{event.start_mark.line + 1}"
        self.notes.append(f"{place}: {key} is set twice; the later one counts, as it does for kubectl.")


def _hint(text: str, line: int) -> str:
    nearby = "".join(text.split("\n", line + 1)[max(0, line - 1) : line + 1])
    return next((f"; {hint}" for sign, hint in _HINTS.items() if sign in nearby), "")
