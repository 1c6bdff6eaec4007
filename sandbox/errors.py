"""The one error that the sandbox shows to its user."""


class SandboxError(Exception):
    """The sandbox cannot run. The message is one line that names the cause and what to do."""
