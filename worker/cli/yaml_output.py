"""Writes YAML in which text stays text for every reader.

PyYAML quotes only what it would misread itself. Kubernetes' parser also takes `y` for true, and `1e3` for a number.
"""

import json
import re
import sys
from typing import Any

import yaml

_PLAINLY_TEXT = re.compile(r"[A-Za-z][ -~]+")


class _Dumper(yaml.SafeDumper):
    pass


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if _PLAINLY_TEXT.fullmatch(text) else '"')


_Dumper.add_representer(str, _represent_text)


def as_yaml(document: dict[str, Any]) -> str:
    # Through JSON, so that both forms hold the same values.
    return yaml.dump(json.loads(json.dumps(document)), Dumper=_Dumper, sort_keys=False, width=sys.maxsize)
