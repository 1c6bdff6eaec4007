"""Every command in the docs is run by some test or has a reason not to be, and every `tenon` command parses."""

import ast
import re
import shlex

import pytest
import typer

from tests.support.guides import DOCS, ROOT, code_blocks
from worker.cli.main import commands

SWITCH_OVER = "getting-started/switch-from-the-go-provider.md"
# Its commands take measurements, which no test may time.
BENCHMARKS = DOCS / "reference/benchmarks.md"
NOT_RUN = {
    ("getting-started/install.md", "Install the command"): "It downloads packages and changes the environment",
    ("getting-started/install.md", "Build the image"): "It needs Docker and a registry",
    ("getting-started/real-account.md", "Unused tags"): "It needs linode-cli and a real account",
    ("getting-started/try-it.md", "Start the sandbox"): "It never ends, and its folder is fixed; see test_up_command",
    ("getting-started/try-it.md", "Start a worker"): "It needs that folder, so the tests start the worker themselves",
}
# What may stand before the command: a prompt, variables, `kubectl`, `kubectl exec ... --`, a pipe or a substitution.
TENON = re.compile(r"(?:^\s*(?:\$ )?(?:\w+=\S+ )*(?:kubectl )?| -- |[|;&] |[$<]\()tenon (?=\S)")


def sections_that_tests_run():
    """The pages and headings that are written out in a call to one of the helpers that fetch commands."""
    for path in (ROOT / "tests").rglob("test_*.py"):
        if not re.search(r"support\.(guides|chart_shell)", source := path.read_text()):
            continue
        for call in (each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.Call)):
            helper = ast.unparse(call.func).rpartition(".")[2]
            words = [each.value for each in call.args if isinstance(each, ast.Constant)]
            if helper in ("follow", "commands_in", "commands_under") and len(words) == 2:
                yield tuple(words)
            elif helper == "follow" and path.name == "test_switch_over.py":
                yield SWITCH_OVER, *words


def tenon_commands(code):
    """The arguments of each `tenon` command, up to any comment, pipe or redirection."""
    for line in code.replace("\\\n", " ").splitlines():
        for found in TENON.finditer(line):
            yield shlex.split(re.split(r" [|>&]|[;)]", line[found.end() :])[0], comments=True)


def complaint_about(arguments):
    """What the command line's own parser refuses, if anything. No command is invoked."""
    command, context = typer.main.get_command(commands), None
    arguments = [re.sub(r"^\$\w+$", "1", each) for each in arguments]
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        name, *arguments = arguments
        if name not in command.commands:
            return f"no command {name}"
        context = command.make_context(name, [], parent=context, resilient_parsing=True)
        command = command.commands[name]
    try:
        command.make_context("tenon", arguments, parent=context)
    except typer.Exit:
        return None
    except Exception as error:
        return repr(error)
    return None


def test_each_sh_block_is_run_by_a_test_or_has_a_reason_not_to_be():
    sections = {
        (page.relative_to(DOCS).as_posix(), heading)
        for page in set(DOCS.rglob("*.md")) - {BENCHMARKS}
        for heading, language, _ in code_blocks(page.read_text())
        if language == "sh"
    }

    assert sections - set(sections_that_tests_run()) == set(NOT_RUN)


def test_each_tenon_command_in_a_code_block_parses():
    found = [
        (page.name, arguments, complaint_about(arguments))
        for page in (ROOT / "README.md", *DOCS.rglob("*.md"))
        for _, _, code in code_blocks(page.read_text())
        for arguments in tenon_commands(code)
    ]

    assert ("install.md", ["doctor", "--launch"], None) in found
    assert [each for each in found if each[2]] == []


@pytest.mark.parametrize(
    "line",
    [
        "tenon stats",
        "tenon sandbox down",
        "$ tenon pause --until 2h  # a comment",
        "A=b=c tenon plan --life",
        "kubectl tenon cost --by colour",
        "kubectl exec deploy/tenon -- tenon doctor \\\n  --lunch",
        "helm template . | tenon plan -f - --nope > out",
    ],
)
def test_a_mistaken_command_is_noticed(line):
    [arguments] = tenon_commands(line)

    assert complaint_about(arguments)
