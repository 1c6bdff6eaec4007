"""The source of another commit, unpacked so that its worker can run with this interpreter and its libraries."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sandbox.errors import SandboxError

_REPOSITORY = Path(__file__).parents[1]
_PACKAGES = ("worker", "workflows", "activities", "domain")
_PRINT_ORIGINS = "import importlib.util, sys; [print(importlib.util.find_spec(name).origin) for name in sys.argv[1:]]"


class MissingCommitError(SandboxError):
    """This copy of Tenon does not hold the commit, as in a shallow clone or a source archive."""


@dataclass(frozen=True)
class UnpackedCommit:
    root: Path

    @classmethod
    def unpack(cls, commit: str, directory: Path) -> Self:
        command = ["git", "-C", str(_REPOSITORY), "archive", "--end-of-options", commit]
        try:
            archive = subprocess.run(command, capture_output=True, check=True).stdout
        except FileNotFoundError as error:
            raise MissingCommitError(f"Cannot read commit {commit}: git is not installed.") from error
        except subprocess.CalledProcessError as error:
            raise MissingCommitError(f"Cannot read commit {commit}: {error.stderr.decode().strip()}") from error
        directory.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-f", "-", "-C", str(directory)], input=archive, check=True)
        unpacked = cls(directory.resolve())
        unpacked._check_imports()
        return unpacked

    @property
    def settings(self) -> dict[str, str]:
        """The settings that make a `WorkerProcess` run this commit's code."""
        return {"PYTHONPATH": str(self.root)}

    @property
    def chart(self) -> Path:
        return self.root / "charts" / "tenon"

    def _check_imports(self) -> None:
        """Today's code is installed too, and Python would silently use it for a package that the commit lacks."""
        command = [sys.executable, "-P", "-c", _PRINT_ORIGINS, *_PACKAGES]
        origins = subprocess.run(command, env=self.settings, stdout=subprocess.PIPE, text=True, check=True).stdout
        if outside := [origin for origin in origins.splitlines() if not Path(origin).is_relative_to(self.root)]:
            raise SandboxError(f"The commit's worker would import code from outside it: {', '.join(outside)}")
