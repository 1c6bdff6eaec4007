"""Reads YAML as kubectl does. libyaml parses it, and this module builds the values from the parser's events.

PyYAML's own loader disagrees with kubectl on `1e3`, `y`, `12:30`, dates and merges, cannot bound what aliases
expand to, and keeps a node for every value of a document, which takes several times the memory for a large dump.
"""

import math
import re
from collections.abc import Iterator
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
_HINTS = {
    "{{": "if this is a Helm template, render it with `helm template` first",
    "```": "remove the Markdown fence",
    "\t": "indent with spaces, not tabs",
    "\xa0": "replace the no-break spaces with plain ones",
}


def whole_if_possible(number: float) -> int | float:
    """Returns `3.0` and `1e3` as whole numbers, which is how kubectl sends them."""
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


@lru_cache(maxsize=8192)
def _plain_scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    digits = text.replace("_", "")
    if found := _INTEGER.fullmatch(digits):
        return int(digits, 8 if found["octal"] else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return whole_if_possible(number)
    return text


def _is_plain(scalar: Any) -> bool:
    """Returns whether the scalar's spelling decides its type, as it does without quotes or `!!str`."""
    return bool(scalar.implicit[0] if scalar.tag is None else scalar.tag in _TYPED_TAGS)


class YamlReader:
    def __init__(self, source: str, notes: list[str]) -> None:
        self._source, self._notes = source, notes
        # Each anchor's value, and how many values it holds when written out.
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = self._aliased_values = 0

    def documents(self, text: str) -> Iterator[tuple[int, Any]]:
        """Yields each document with the line on which it starts."""
        try:
            self._parser = _LOADER(text)
            while self._next():
                if type(self._event) is yaml.DocumentStartEvent:
                    yield self._next().start_mark.line + 1, self._value(depth=0)
        except yaml.MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
            hint = _hint(text, error.problem_mark.line if error.problem_mark else 0)
            raise UserError(f"{self._source}{line}: is not valid YAML: {error.problem}{began}{hint}") from None
        except yaml.reader.ReaderError as error:
            raise UserError(f"{self._source}: is not valid YAML: {error.reason}, at byte {error.position}") from None

    def _next(self) -> Any:
        self._event: Any = self._parser.get_event()
        return self._event

    def _here(self, message: str) -> str:
        return f"{self._source}:{self._event.start_mark.line + 1}: {message}"

    def _value(self, depth: int) -> Any:
        """Builds the value that starts at the current event."""
        event, values_before = self._event, self._values
        if type(event) is yaml.AliasEvent:
            return self._alias(str(event.anchor))
        self._values += 1
        if type(event) is yaml.ScalarEvent:
            value = _plain_scalar(event.value) if _is_plain(event) else event.value
        elif depth >= DEEPEST:
            raise UserError(self._here(f"is nested more than {DEEPEST} levels deep"))
        elif type(event) is yaml.MappingStartEvent:
            value = self._mapping(depth)
        else:
            value = []
            while type(self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - values_before
        return value

    def _alias(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise UserError(self._here(f"the alias *{anchor} names no anchor that ends before it"))
        value, size = self._anchors[anchor]
        self._values += size
        self._aliased_values += size
        if self._aliased_values > MOST_ALIASED_VALUES:
            raise UserError(self._here(f"its aliases expand to more than {MOST_ALIASED_VALUES:,} values"))
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        # Keys that a merge brought, which a later line may override without remark.
        merged: set[str] = set()
        while type(key_event := self._next()) is not yaml.MappingEndEvent:
            key = self._value(depth + 1)
            if type(key) is not str:
                if isinstance(key, dict | list):
                    raise UserError(self._here(f"a key must be text; {_HINTS['{{']}"))
                key = "null" if key is None else str(key).lower()
            self._next()
            value = self._value(depth + 1)
            if key == "<<" and type(key_event) is yaml.ScalarEvent and _is_plain(key_event):
                self._merge(value, mapping, merged)
                continue
            if key in mapping and key not in merged:
                # kubectl would silently drop the first of two objects that run together.
                if depth == 0 and key in ("apiVersion", "kind", "metadata"):
                    raise UserError(self._here(f"{key} appears twice; is a --- missing between two objects?"))
                self._note_override(key)
            mapping[key] = value
        return mapping

    def _merge(self, sources: Any, mapping: dict[str, Any], merged: set[str]) -> None:
        incoming: dict[str, Any] = {}
        for source in reversed(sources) if isinstance(sources, list) else [sources]:
            if not isinstance(source, dict):
                raise UserError(self._here("<< merges only mappings"))
            incoming |= source
        # Unlike the YAML standard, kubectl lets a merge override the lines above it.
        for key in sorted((incoming.keys() & mapping.keys()) - merged):
            self._note_override(key)
        mapping |= incoming
        merged.update(incoming)

    def _note_override(self, key: str) -> None:
        self._notes.append(self._here(f"{key} is set twice; the later one counts, as it does for kubectl."))


def _hint(text: str, line: int) -> str:
    nearby = "".join(text.split("\n", line + 1)[max(0, line - 1) : line + 1])
    return next((f"; {hint}" for sign, hint in _HINTS.items() if sign in nearby), "")
