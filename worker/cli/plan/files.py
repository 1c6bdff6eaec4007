"""Reads the files, folders and standard input of `-f` and `--catalog`."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

import worker
from domain.apis.meta import Json
from domain.cloudprovider.linode_types import LinodeType
from domain.manifests.inventory import Document
from domain.manifests.shapes import FieldError
from worker.cli.plan.yaml_documents import DEEPEST, YamlReader, whole_if_possible
from worker.errors import UserError

MOST_BYTES = 2**30
STANDARD_INPUT = "-"

_SUFFIXES = (".yaml", ".yml", ".json")
_CHUNK_BYTES = 2**20
_SPACE = re.compile(r"\s*")
_JSON = json.JSONDecoder(parse_float=lambda text: whole_if_possible(float(text)))
# `helm install --dry-run` puts a summary before the manifests, and the chart's notes after them.
_HELM_RELEASE = re.compile(r"(?:Release .*\n)?NAME: .*\nLAST DEPLOYED: ")


@dataclass
class InputReader:
    notes: list[str] = field(default_factory=list)
    found_anything: bool = False
    _bytes_left: int = MOST_BYTES

    def documents(self, paths: Sequence[str]) -> Iterator[Document]:
        for path in dict.fromkeys(paths):
            is_folder = path != STANDARD_INPUT and os.path.isdir(path)  # noqa: PTH112 - Path.is_dir may raise
            for file in _files_under(path) if is_folder else [path]:
                for document in self._documents_in(file, is_folder):
                    self.found_anything |= document.body is not None
                    yield document

    def _documents_in(self, path: str, found_in_folder: bool) -> Iterator[Document]:
        source = source_name(path)
        # Files joined with `cat` keep their byte-order marks.
        text = self._text_of(path).replace("\r\n", "\n").replace("\n\ufeff", "\n")
        values = _json_values(text, source)
        if values is not None:
            for number, value in enumerate(values, start=1):
                place = source if len(values) == 1 else f"{source}, document {number}"
                yield Document(place, value, found_in_folder, source)
            return
        for line, value in YamlReader(source, self.notes).documents(_without_helm_summary(text)):
            yield Document(f"{source}:{line}", value, found_in_folder, source)

    def _text_of(self, path: str) -> str:
        data = self._bytes_of(path)
        try:
            return data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            line, name = data.count(b"\n", 0, error.start) + 1, error.encoding.upper()
            raise UserError(f"{source_name(path)}:{line}: is not {name} text; save the file as UTF-8") from None

    def _bytes_of(self, path: str) -> bytearray:
        data = bytearray()
        try:
            if path != STANDARD_INPUT:
                self._refuse_above(Path(path).stat().st_size, path)
            with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else Path(path).open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    data += chunk
                    self._refuse_above(len(data), path)
        except OSError as error:
            raise UserError(f"{source_name(path)}: cannot be read: {error.strerror}") from None
        self._bytes_left -= len(data)
        return data

    def _refuse_above(self, size: int, path: str) -> None:
        if size > self._bytes_left:
            raise UserError(f"{source_name(path)}: the input is larger than {MOST_BYTES // 2**30} GiB in all")


def read_instance_types(path: str) -> tuple[LinodeType, ...]:
    """Reads `--catalog`: pages of `GET /linode/types`, or the bare list that `linode-cli --json` prints."""
    found = {each.id: each for page in InputReader().documents([path]) for each in _instance_types_in(page)}
    if not found:
        raise UserError(f"{source_name(path)}: lists no instance types; --catalog takes a reply of GET /linode/types")
    return tuple(found.values())


def _instance_types_in(page: Document) -> Iterator[LinodeType]:
    source, entries = page.source, page.body.get("data") if isinstance(page.body, dict) else page.body
    if not isinstance(entries, list):
        raise UserError(
            f"{source}: data: must be a list of instance types; --catalog takes a reply of GET /linode/types"
        )
    for index, entry in enumerate(entries):
        try:
            yield LinodeType.model_validate(entry)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            name = entry.get("id") if isinstance(entry, dict) else None
            title = f"instance type {name}: " if isinstance(name, str) else ""
            raise UserError(f"{source}: {title}{FieldError(first['msg'], 'data', index, *first['loc'])}") from None


def source_name(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def _files_under(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename}: cannot be read: {error.strerror}")

    found = []
    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        wanted = (name for name in sorted(files) if name.lower().endswith(_SUFFIXES) and not name.startswith("."))
        found += [str(Path(parent, name)) for name in wanted]
    if not found:
        raise UserError(f"{folder}: has no .yaml, .yml or .json file")
    return found


def _json_values(text: str, source: str) -> list[Any] | None:
    """Returns the values of a JSON file or stream, or None for text that should be read as YAML."""
    values, position = [], _after_space(text, 0)
    # No manifest starts with a slash, but JSON with comments does, and JSON's error is the one that explains it.
    if not text.startswith(("{", "[", "/"), position):
        return None
    try:
        while position < len(text):
            value, end = _JSON.raw_decode(text, position)
            values.append(value)
            position = _after_space(text, end)
    except RecursionError:
        raise UserError(f"{source}: is nested more than {DEEPEST} levels deep") from None
    except json.JSONDecodeError as error:
        # Flow-style YAML starts as JSON does, so only the file's name can say that it is broken.
        if source.lower().endswith(".json"):
            raise UserError(f"{source}:{error.lineno}: is not valid JSON: {error.msg} (column {error.colno})") from None
        return None
    except ValueError:
        raise UserError(f"{source}: holds a number with too many digits") from None
    return values


def _after_space(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    return found.end() if found else position


def _without_helm_summary(text: str) -> str:
    if not _HELM_RELEASE.match(text):
        return text
    summary, separator, manifests = text.partition("\nNOTES:\n")[0].partition("\n---\n")
    # Blank lines keep the line numbers true.
    return "\n" * summary.count("\n") + separator + manifests.replace("\nMANIFEST:\n", "\n\n")


def crd_of(kind: str) -> Json:
    (path,) = Path(worker.__file__).with_name("crds").rglob(f"{kind.lower()}*.yaml")
    crd: Json = next(YamlReader(path.name, []).documents(path.read_text(encoding="utf-8")))[1]
    return crd
