"""Chooses a kubeconfig's context as kubectl does.

Of several files, the `kubernetes` package takes the last `current-context` where kubectl takes the first, and it fails
on an empty file. So the same KUBECONFIG would lead the two to different clusters.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import yaml

from domain.apis.formatting import some_of

DEFAULT_PATH = "~/.kube/config"


class ContextError(Exception):
    """The kubeconfig can be read, but lacks the context."""


@dataclass(frozen=True)
class Context:
    name: str
    cluster: str
    namespace: str
    # The files that hold anything, in the form of KUBECONFIG.
    paths: str


def existing_files(kubeconfig: str | None) -> list[Path]:
    # Unlike pathlib, os.path does not raise on an unknown `~user`, an over-long name or a folder that may not be read.
    paths = map(os.path.expanduser, (kubeconfig or DEFAULT_PATH).split(os.pathsep))
    return list(map(Path, filter(os.path.isfile, paths)))


def choose_context(kubeconfig: str | None, wanted: str | None) -> Context:
    files = {
        str(path): content for path in existing_files(kubeconfig) if (content := yaml.safe_load(path.read_bytes()))
    }
    contexts = {
        each["name"]: each["context"] for file in reversed(files.values()) for each in file.get("contexts") or ()
    }
    name = wanted or next(filter(None, (file.get("current-context") for file in files.values())), None)
    if not name or name not in contexts:
        fault = f"has no context {name!r}" if name else "has no current context"
        known = some_of(sorted(map(str, contexts)), 30)
        raise ContextError(f"{fault}; give --context one of: {known}" if known else f"{fault}, nor any other")
    chosen = contexts[name]
    return Context(name, str(chosen["cluster"]), str(chosen.get("namespace") or ""), os.pathsep.join(files))
