"""The one kind of error that the command line reports without a traceback."""

from collections.abc import Sequence


class UserError(Exception):
    """Something that the user can put right. The message is one line that names the cause and the fix."""

    exit_code = 2
    # Lines that are printed unchanged after the message, such as commands to copy.
    advice: Sequence[str] = ()


class UnreachableError(UserError):
    """The input may be right, but a server does not answer."""

    exit_code = 1


class NotFoundError(UserError):
    """The command was well formed, but names something that is not there."""

    exit_code = 1
