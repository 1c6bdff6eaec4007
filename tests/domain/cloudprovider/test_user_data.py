"""What a machine is told, as judged by kubeadm, by cloud-init's schema and by bash."""

import json
import random
import shutil
import subprocess
import tomllib

import jsonschema
import pytest
import yaml

from domain.apis import names
from domain.cloudprovider.bootstrap import derive_token, endpoint_of, version_of
from domain.cloudprovider.user_data import MOST_BYTES, bytes_over, user_data, within_the_limit
from tests.conftest import PROXIES
from tests.support.cloud_init import cloud_init_schema
from tests.support.instances import AWKWARD, EVERY_FIELD, KUBELET, join_configuration, joining, written_files
from tests.support.objects import instance_type, taint

LABELS = {**instance_type("g6-standard-2").labels, "team": "y", "node-role.kubernetes.io/worker": "", "empty": ""}
TAINTS = [taint("dedicated", value="1e3"), taint("example.com/cni", "NoExecute", "n")]
CASES = [joining(), joining(labels=LABELS, taints=TAINTS, **EVERY_FIELD)]


def test_the_real_kubeadm_accepts_the_configuration(sandbox_binaries, tmp_path):
    def validate(text):
        (tmp_path / "kubeadm.yaml").write_text(text)
        command = [sandbox_binaries.find("kubeadm"), "config", "validate", "--config", tmp_path / "kubeadm.yaml"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    for case in CASES:
        text = written_files(user_data(case))["/etc/tenon/kubeadm.yaml"]
        accepted = validate(text)
        assert (accepted.returncode, accepted.stdout.strip()) == (0, "ok"), accepted.stderr
    assert validate(text.replace("caCertHashes", "caCertHash")).returncode
    assert validate(text.replace(case.token.secret, "short")).returncode


def test_cloud_inits_own_schema_accepts_the_document(pytestconfig):
    schema = cloud_init_schema(pytestconfig.stash[PROXIES])
    validator = jsonschema.validators.validator_for(schema)(schema)
    known = {key for part in schema["$defs"].values() for key in part.get("properties", ())}
    for case in CASES:
        document = yaml.safe_load(user_data(case))
        assert user_data(case).startswith(b"#cloud-config\n")
        validator.validate(document)
        # Older schemas let an unknown key pass.
        assert document.keys() <= known
    document["write_files"][0]["permissions"] = 0o600
    assert not validator.is_valid(document)


def test_the_node_registers_closed_with_its_labels_taints_and_kubelet_settings():
    data = user_data(CASES[1])
    registration = join_configuration(data)["nodeRegistration"]
    assert registration["taints"] == [*TAINTS, taint(names.UNREGISTERED_TAINT, "NoExecute")]
    flags = {each["name"]: each["value"] for each in registration["kubeletExtraArgs"]}
    labels = dict(pair.split("=") for pair in flags["node-labels"].split(","))
    assert labels == {key: value for key, value in LABELS.items() if not key.startswith("node-role")}
    patch = json.loads(written_files(data)["/etc/tenon/patches/kubeletconfiguration+json.json"])
    assert {each["path"][1:]: each["value"] for each in patch} == {**KUBELET, "failSwapOn": False}


def test_any_command_arrives_unchanged_in_a_file_of_its_own_and_changes_nothing_else():
    pieces = [
        *AWKWARD.split(),
        "\n",
        "\r\n",
        "\t",
        " ",
        "\\",
        "\0",
        "\x85",
        "\u2028",
        "\ufeff",
        "😀",
        "---",
        "...",
        "|",
    ]
    draw, plain = random.Random(7), yaml.safe_load(user_data(joining()))
    for _ in range(60):
        command = "".join(draw.choices(pieces, k=draw.randint(1, 12)))
        document = yaml.safe_load(user_data(joining(preJoinCommands=[command])))
        assert document["write_files"].pop() == {
            "path": "/etc/tenon/pre-join/001",
            "permissions": "0600",
            "content": command,
        }
        assert document == plain


def test_containerd_is_told_to_use_systemds_cgroups_whatever_its_own_default_lists():
    script = written_files(user_data(joining()))["/etc/tenon/join.sh"]
    config = tomllib.loads(script.partition("config.toml <<'END'\n")[2].partition("\nEND\n")[0])
    runc = config["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"]["runc"]
    assert config["version"] == 2
    assert runc == {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": True}}


def run_script(case, root):
    """Runs the script in a folder that stands for /, where each program that it calls only says how it was called."""
    (root / "bin").mkdir()
    for program in ("apt-get", "apt-mark", "curl", "kubeadm", "modprobe", "swapon", "sysctl", "systemctl"):
        (root / "bin" / program).write_text(f'#!/bin/sh\necho {program} "$@"\n')
        (root / "bin" / program).chmod(0o755)
    for program in ("bash", "cat", "mkdir", "rm", "sed"):
        (root / "bin" / program).symlink_to(shutil.which(program))
    for folder in ("modules-load.d", "sysctl.d", "apt/sources.list.d"):
        (root / "etc" / folder).mkdir(parents=True)
    (root / "etc/fstab").write_text("/dev/sda / ext4 defaults 0 1\n/dev/sdb none swap sw 0 0\n")
    for path, content in written_files(user_data(case)).items():
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        (root / path[1:]).write_text(content.replace("/etc/", "etc/") if path.endswith("join.sh") else content)
    [(shell, script, *arguments)] = yaml.safe_load(user_data(case))["runcmd"]
    command = [root / "bin" / shell, script[1:], *arguments]
    return subprocess.run(
        command, cwd=root, env={"PATH": str(root / "bin")}, capture_output=True, text=True, check=False
    )


def test_the_script_installs_then_joins_between_the_users_commands(tmp_path):
    done = run_script(joining(**{**EVERY_FIELD, "postJoinCommands": ["echo joined"]}), tmp_path)
    assert done.returncode == 0, done.stderr
    steps = ["containerd", "kubelet=1.34.3-* kubeadm=1.34.3-*", AWKWARD, "second", "kubeadm join --config", "joined"]
    places = [done.stdout.index(step) for step in steps]
    assert places == sorted(places)
    assert "/v1.34/deb/" in (tmp_path / "etc/apt/sources.list.d/kubernetes.list").read_text()
    assert (tmp_path / "etc/containerd/config.toml").read_text().endswith("SystemdCgroup = true\n")
    assert (tmp_path / "etc/fstab").read_text().splitlines()[1:] == ["/dev/sdc none swap sw 0 0"]
    assert not (tmp_path / "etc/tenon/kubeadm.yaml").exists()
    assert not (tmp_path / "pwned").exists()


def test_a_command_that_fails_stops_the_join(tmp_path):
    done = run_script(joining(preJoinCommands=["false\necho went on"]), tmp_path)
    assert done.returncode == 1
    assert "went on" not in done.stdout
    assert "kubeadm join" not in done.stdout


def test_a_class_that_passes_validation_fits_the_limit_whatever_its_labels_and_taints():
    roomy = joining(preJoinCommands=["x"])
    spare = MOST_BYTES - bytes_over(joining(preJoinCommands=["x" * MOST_BYTES]).settings, roomy.kubelet)
    assert spare > 11_000
    labels = {f"example.com/label-{number}": "v" * 63 for number in range(100)}
    taints = [taint(f"example.com/taint-{number}", value="v" * 63) for number in range(20)]
    for size, kept in ((1, (True, True)), (8000, (False, True)), (spare, (False, False))):
        fitted = within_the_limit(joining(labels=labels, taints=taints, preJoinCommands=["x" * size]))
        assert len(user_data(fitted)) <= MOST_BYTES
        assert (bool(fitted.labels), bool(fitted.taints)) == kept
        assert (
            join_configuration(user_data(fitted))["nodeRegistration"]["taints"][-1]["key"] == names.UNREGISTERED_TAINT
        )


def test_a_token_depends_on_the_key_and_the_claim_and_is_never_printed():
    token = derive_token("key", "uid")
    assert token == derive_token("key", "uid")
    others = [derive_token("key", "another"), derive_token("another", "uid")]
    assert all(each.id != token.id and each.secret != token.secret for each in others)
    assert CASES[0].token.secret not in repr(CASES[0])


@pytest.mark.parametrize(
    ("parse", "text", "read"),
    [
        (endpoint_of, "https://API.example.com/", "api.example.com:443"),
        (endpoint_of, "https://[2001:db8::1]:6443", "[2001:db8::1]:6443"),
        (endpoint_of, "http://example.com", None),
        (endpoint_of, "https://example.com/k8s/clusters/1", None),
        (endpoint_of, "https://$(reboot)", None),
        (version_of, "v1.33.6+lke7", "1.33.6"),
        (version_of, "v1.30.2", None),
    ],
)
def test_the_control_plane_is_read_or_refused(parse, text, read):
    if read:
        assert parse(text) == read
    else:
        with pytest.raises(ValueError, match=r"must be like|needs 1\.31"):
            parse(text)
