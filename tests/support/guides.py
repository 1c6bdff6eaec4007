"""The code blocks of the docs, and a reader who types them into a terminal on a sandbox."""

import json
import os
import re
import sys
from pathlib import Path

from tests.support.chart import ROOT
from tests.support.chart_shell import Shell

DOCS = ROOT / "docs"
_HEADING_OR_BLOCK = re.compile(r"^#+ ([^\n]+)|^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def code_blocks(text):
    """Each block's nearest heading, language and code."""
    heading = ""
    for found in _HEADING_OR_BLOCK.finditer(text):
        if found[1]:
            heading = found[1]
        else:
            yield heading, found[2], found[3]


def commands_under(page, heading):
    """The `sh` blocks between a heading, which may be the page's title, and the next."""
    blocks = [code for *place, code in code_blocks((DOCS / page).read_text()) if place == [heading, "sh"]]
    assert blocks, f"{page} has no commands under {heading!r}"
    return "".join(blocks)


class Reader:
    """Has sourced the sandbox's environment, and installed the `tenon` of this checkout."""

    def __init__(self, sandbox, directory):
        search_path = os.pathsep.join([str(Path(sys.executable).parent), sandbox.env["PATH"]])
        self.shell = Shell(directory, search_path)
        self.shell.variables |= {**sandbox.env, "PATH": search_path, "PYTHONPATH": str(ROOT), "COLUMNS": "300"}

    async def follow(self, page, heading):
        return await self.shell.run(commands_under(page, heading))

    async def status(self):
        return json.loads(await self.shell.run("tenon status -o json"))
