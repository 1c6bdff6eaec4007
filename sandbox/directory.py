"""The folder that a sandbox lives in, which may also hold the user's own files."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from sandbox.errors import SandboxError
from sandbox.servers.keys import write_secret

OWNER_VARIABLE = "TENON_SANDBOX_DIR"
"""Set in every env file that a sandbox writes, which is how a leftover one is told from the user's."""


class Directory:
    """Writes only `env` and the folder `tenon-sandbox`, and neither if someone else made it."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.env_file = self.root / "env"
        self.state = self.root / "tenon-sandbox"
        self._marker = self.state / ".made-by-tenon"
        self._lock = FileLock(self.state / ".lock")

    def claim(self) -> None:
        try:
            self._refuse_what_is_not_ours()
            self.root.mkdir(parents=True, exist_ok=True)
            self.state.mkdir(mode=0o700, exist_ok=True)
            self._marker.touch()
            self._lock.acquire(blocking=False)
            self.env_file.unlink(missing_ok=True)
        except Timeout as error:
            raise SandboxError(
                f"A sandbox is already running in {self.root}: stop it, or use another --dir."
            ) from error
        except OSError as error:
            raise SandboxError(f"Cannot use {self.root} as a folder ({error.strerror}): use another --dir.") from error

    def publish(self, env: Mapping[str, str]) -> None:
        draft = self.state / "env.draft"
        write_secret(draft, "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items()))
        draft.replace(self.env_file)

    def release(self) -> None:
        if self._env_file_is_ours():
            self.env_file.unlink(missing_ok=True)
        self._lock.release()

    def _refuse_what_is_not_ours(self) -> None:
        if (self.env_file.exists() or self.env_file.is_symlink()) and not self._env_file_is_ours():
            raise SandboxError(f"{self.env_file} was not made by a sandbox: move it, or use another --dir.")
        if self.state.exists() and not self._marker.exists() and any(self.state.iterdir()):
            raise SandboxError(f"{self.state} was not made by a sandbox: move it, or use another --dir.")

    def _env_file_is_ours(self) -> bool:
        return self.env_file.is_file() and f"export {OWNER_VARIABLE}=".encode() in self.env_file.read_bytes()
