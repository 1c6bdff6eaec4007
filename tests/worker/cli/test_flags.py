"""The command line, typed as users of kubectl type it."""

import json
import os
import re
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from activities.clients.kube.kubeconfig import choose_context
from worker.cli.main import app, commands
from worker.cli.parsing import one_target
from worker.cli.yaml_output import as_yaml
from worker.errors import UserError

NAMES = [each.callback.__name__ for each in commands.registered_commands]
CONNECTING = [["status"], ["why", "pod", "a"], ["pause"], ["resume"], ["replace", "node/a"], ["history"], ["cost"]]


def run(*arguments):
    return CliRunner().invoke(commands, list(arguments), catch_exceptions=False)


def kubeconfig(path, current, **namespaces):
    contexts = [{"name": name, "context": {"cluster": name, "namespace": each}} for name, each in namespaces.items()]
    path.write_text(json.dumps({"current-context": current, "contexts": contexts}))
    return str(path)


@pytest.fixture(autouse=True)
def logs_left_alone(monkeypatch):
    for module in ("session", "records"):
        monkeypatch.setattr(f"worker.cli.{module}.configure_logs", lambda *_: None)


@pytest.mark.parametrize("command", ["", *NAMES, "sandbox", "sandbox up"])
def test_help_is_free_of_pythons_types(command):
    done = run(*command.split(), "-h")

    assert (done.exit_code, done.output) == (0, run("help", *command.split()).output)
    assert not re.search(r"<\w|\[\[|[{}]|x>=|--no-", done.output)


@pytest.mark.parametrize(
    "words", ["version -o yaml", "version -oyaml", "version -o=yaml", "version --output=yaml", "-o yaml version"]
)
def test_the_output_flag_is_read_in_every_spelling(words):
    assert run(*words.split()).output == f'version: "{run("--version").output.split()[1]}"\n'


def test_text_stays_text_in_yaml():
    texts = ["y", "no", "1e3", "0o17", "1:30", "2026-01-01", "null", "", "a: b", "a #b", "x\ny", "é\x1b", "end "]
    printed = as_yaml({"texts": texts})

    assert yaml.safe_load(printed) == {"texts": texts}
    assert all(line[2] in "'\"" for line in printed.splitlines()[1:])


@pytest.mark.parametrize("command", [*CONNECTING, ["migrate", "--lke-pool", "1"], ["savings"], ["plan", "--live"]])
def test_an_unknown_context_or_a_missing_file_is_named_wherever_the_flag_stands(command, tmp_path):
    path = kubeconfig(tmp_path / "config", "prod", prod="", staging="")

    with pytest.raises(UserError, match=r"has no context 'prd'; give --context one of: prod, staging$"):
        run("--context=prd", *command, "--kubeconfig", path)
    with pytest.raises(UserError, match=r"--kubeconfig names .*absent, which is not a file"):
        run("--kubeconfig", str(tmp_path / "absent"), *command)
    with pytest.raises(UserError, match="--context is empty"):
        run(*command, "--context", "")


def test_of_several_kubeconfigs_the_first_wins_as_in_kubectl(tmp_path):
    (tmp_path / "empty").touch()
    files = [
        str(tmp_path / "absent"),
        str(tmp_path / "empty"),
        kubeconfig(tmp_path / "a", "", prod="shop"),
        kubeconfig(tmp_path / "b", "prod", prod="other"),
        kubeconfig(tmp_path / "c", "staging", staging="test"),
    ]

    assert choose_context(os.pathsep.join(files), None).namespace == "shop"
    assert choose_context(os.pathsep.join(files), "staging").namespace == "test"


def test_a_target_is_one_word_or_two():
    assert one_target(["pod", "a"]) == one_target(["pod/a"]) == "pod/a"
    with pytest.raises(UserError, match="not one object"):
        one_target(["pod/a", "pod/b"])


def test_without_temporal_or_a_kubeconfig_the_charts_defaults_are_printed(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["tenon", "history"])
    with pytest.raises(SystemExit, match="1"):
        app()

    assert "\n  kubectl port-forward -n kube-system svc/tenon-temporal 7233:7233\n" in capsys.readouterr().err


def test_as_a_plugin_it_calls_itself_kubectl_tenon(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["/usr/bin/kubectl-tenon", "why", "-h"])
    with pytest.raises(SystemExit, match="0"):
        app()

    assert capsys.readouterr().out.startswith("Usage: kubectl tenon why KIND/NAME")


def test_bash_completes_commands_and_flags(tmp_path):
    program = tmp_path / "tenon"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m worker "$@"\n')
    program.chmod(0o755)
    script = f"""{run("completion", "bash").output}
        ask() {{ COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _tenon_completion "$1"; echo "${{COMPREPLY[@]}}"; }}
        ask {program} sta; ask {program} --context prod status --wa"""

    assert subprocess.check_output(["bash", "-c", script], text=True).split() == ["status", "--watch"]


@pytest.mark.parametrize("path", ["~nosuchuser/kc", "x" * 5000], ids=["unknown user", "too long"])
def test_a_path_that_can_name_no_file_is_treated_as_a_missing_one(path, tmp_path):
    with pytest.raises(UserError, match="which is not a file"):
        run("status", "--kubeconfig", path)
    assert choose_context(os.pathsep.join([path, kubeconfig(tmp_path / "a", "prod", prod="")]), None).name == "prod"
