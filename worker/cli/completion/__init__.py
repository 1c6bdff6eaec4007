"""`tenon completion`. It only prints, where Typer's own `--install-completion` would edit the user's files."""

from enum import StrEnum
from typing import Annotated

import typer

# The variable by which a shell asks for completions.
COMPLETE_VARIABLE = "_TENON_COMPLETE"


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


def completion(shell: Annotated[Shell, typer.Argument(metavar="SHELL", help="bash, zsh or fish.")]) -> None:
    """Print a script that completes commands and flags in a shell. Add its line to the shell's start-up file:

    \b
      bash:  source <(tenon completion bash)
      zsh:   source <(tenon completion zsh)
      fish:  tenon completion fish | source
    """
    from typer._completion_shared import get_completion_script

    print(get_completion_script(prog_name="tenon", complete_var=COMPLETE_VARIABLE, shell=shell.value))


def register_shells() -> None:
    from typer._completion_classes import completion_init

    completion_init()
