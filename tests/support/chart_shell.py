"""A user's terminal on a sandbox, in which the guides' own commands are run."""

import asyncio
import re
import shlex

from tests.support.chart import ROOT

# No container runs in the sandbox, so `kubectl exec` runs its command here, with the container's variables alone.
_KUBECTL = """
kubectl() {{
  case " $* " in
    *" exec "*) while [ "$1" != -- ]; do shift; done; shift; env -i PATH="$PATH" {variables} "$@" ;;
    *) command kubectl "$@" ;;
  esac
}}
"""


def commands_in(page, heading):
    """The `sh` blocks between a heading and the next."""
    text = (ROOT / "docs" / page).read_text()
    [section] = re.findall(rf"^##+ {re.escape(heading)}\n(.*?)(?=^##|\Z)", text, re.MULTILINE | re.DOTALL)
    blocks = re.findall(r"^```sh\n(.*?)^```", section, re.MULTILINE | re.DOTALL)
    assert blocks, f"{page} has no commands under {heading!r}"
    return "".join(blocks)


class Shell:
    """Starts each script in a folder that looks like a clone, and stops it at the first failure."""

    def __init__(self, directory, search_path, **variables):
        self.directory = directory / "clone"
        self.directory.mkdir()
        for folder in ("charts", "examples"):
            (self.directory / folder).symlink_to(ROOT / folder)
        self.variables = {"PATH": search_path, "HOME": str(directory), **variables}
        self.container = {}

    @classmethod
    def on(cls, sandbox, directory):
        return cls(directory, sandbox.env["PATH"], KUBECONFIG=sandbox.env["KUBECONFIG"])

    async def attempt(self, script):
        """The exit code, and all that was printed."""
        variables = shlex.join(f"{name}={value}" for name, value in self.container.items())
        process = await asyncio.create_subprocess_exec(
            *("bash", "-euo", "pipefail", "-c", _KUBECTL.format(variables=variables) + script),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            cwd=self.directory,
            env=self.variables,
        )
        output, _ = await process.communicate()
        return process.returncode, output.decode()

    async def run(self, script):
        code, output = await self.attempt(script)
        assert code == 0, f"{script}\n{output}"
        return output
