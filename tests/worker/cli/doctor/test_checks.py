import json

import pytest

from worker.cli.doctor.account import check_scopes
from worker.cli.doctor.autoscalers import autoscalers_in_lke
from worker.cli.doctor.definitions import missing_fields
from worker.cli.doctor.terraform import check_terraform, read_clusters
from worker.cli.plan.files import crd_of
from worker.errors import UserError

MANAGED = "karpenter.k8s.linode/lke-managed=true"


def resource(tags, mode="managed"):
    return {"type": "linode_lke_cluster", "mode": mode, "values": {"label": "prod", "external_pool_tags": tags}}


def shown(*resources):
    return {"root_module": {"child_modules": [{"resources": list(resources)}]}}


def state_file(tags):
    instances = [{"attributes": resource(tags)["values"]}]
    return {
        "terraform_version": "1.9",
        "resources": [{"type": "linode_lke_cluster", "mode": "managed", "instances": instances}],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("document", "status"),
    [
        (state_file([MANAGED]), "ok"),
        (state_file(None), "failed"),
        (state_file(["karpenter.sh/nodepool=default"]), "failed"),
        ({"format_version": "1.0", "values": shown(resource(["lke-cluster-name=prod"]))}, "ok"),
        ({"format_version": "1.0", "values": shown(resource([], "data"))}, "skipped"),
        (
            {"format_version": "1.2", "prior_state": shown(resource([])), "planned_values": shown(resource([MANAGED]))},
            "ok",
        ),
    ],
)
def test_terraform_must_name_a_tag_that_every_pool_has(tmp_path, document, status, encoding):
    (tmp_path / "state").write_text(json.dumps(document), encoding=encoding)
    assert [each.status for each in check_terraform(read_clusters(str(tmp_path / "state")), "prod")] == [status]


@pytest.mark.parametrize("text", ['resource "linode_lke_cluster" "x" { token = "s3cret" }', "", "[1]", '{"s3cret": 1}'])
def test_anything_but_a_state_is_refused_without_being_quoted(tmp_path, text):
    (tmp_path / "main.tf").write_text(text)
    with pytest.raises(UserError, match="terraform show -json") as refusal:
        read_clusters(str(tmp_path / "main.tf"))
    assert "s3cret" not in str(refusal.value)


def test_an_older_crd_is_told_by_the_fields_that_it_lacks():
    ours = crd_of("NodePool")["spec"]
    older = json.loads(json.dumps(ours))
    spec = older["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    del spec["template"]["properties"]["spec"]["properties"]["taints"]["items"]["properties"]["propagation"]
    assert (missing_fields(ours, ours), missing_fields(older, ours)) == ([], [])
    assert missing_fields(ours, older) == ["spec.template.spec.taints.propagation"]


@pytest.mark.parametrize(
    ("scopes", "observe_only", "statuses"),
    [
        ("*", False, ["ok"]),
        ("lke:read_only linodes:read_only", False, ["failed", "failed"]),
        ("lke:read_only linodes:read_only", True, ["ok"]),
        ("", False, ["warning"]),
    ],
)
def test_an_observer_needs_only_to_read(scopes, observe_only, statuses):
    assert [each.status for each in check_scopes(frozenset(scopes.split()), observe_only=observe_only)] == statuses


def test_lkes_autoscaler_is_a_fault_on_our_pools_and_a_risk_on_others():
    ours = [MANAGED, "kubernetes.io/cluster/prod=owned"]
    pools = [
        {"id": 1, "tags": ours, "autoscaler": {"enabled": True}},
        {"id": 2, "tags": None, "autoscaler": {"enabled": True}},
        {"id": 3, "tags": ours, "autoscaler": {"enabled": False}},
    ]
    assert [each.status for each in autoscalers_in_lke(7, "prod", pools)] == ["failed", "warning"]
