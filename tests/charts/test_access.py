"""The roles for people: what each may do, and who is bound to it."""

import pytest

from activities.clients.kube.cache import ClusterCache
from domain.state import gates
from tests.support.chart import Refused, grants, of_kind

EVERY_GATE = frozenset(value for name, value in vars(gates).items() if name.isupper())


def test_a_viewer_reads_all_that_the_commands_read_and_nothing_secret(render):
    viewer = grants(render(namespace="ops"), "viewer")

    cache = ClusterCache(None, "ops", EVERY_GATE)
    kinds = [each.kind for each in cache.informers if each is not cache.state_map]
    assert {("", kind.api_version.rpartition("/")[0], kind.plural, "list", "") for kind in kinds} <= viewer
    assert {
        ("", "", "events", "list", ""),
        ("", "", "configmaps", "list", "tenon-worker"),
        ("ops", "", "configmaps", "get", "tenon-worker"),
        ("ops", "", "configmaps", "get", "tenon-state"),
        ("ops", "", "configmaps", "list", "tenon-state"),
    } <= viewer
    assert {verb for *_, verb, _ in viewer} == {"get", "list", "watch"}
    assert {resource for _, _, resource, _, name in viewer if not name} == {"events", *(kind.plural for kind in kinds)}
    assert {name for *_, name in viewer} == {"", "tenon-state", "tenon-worker", "tenon-leader"}


def test_an_operator_is_a_viewer_who_may_also_store_requests(render):
    objects = render(namespace="ops")

    assert grants(objects, "operator") == grants(objects, "viewer") | {
        ("", "", "nodes", "patch", ""),
        ("", "karpenter.sh", "nodeclaims", "patch", ""),
        ("", "authentication.k8s.io", "selfsubjectreviews", "create", ""),
        ("ops", "", "configmaps", "patch", "tenon-state"),
        ("ops", "", "configmaps", "create", ""),
    }


def test_only_those_named_are_bound_and_in_both_scopes(render):
    on_call = [{"kind": "Group", "name": "on: call"}]

    bindings = of_kind(render({"access": {"operators": on_call}}), "ClusterRoleBinding", "RoleBinding")

    bound = [(each["roleRef"], each["subjects"]) for each in bindings if each["roleRef"]["name"] != "tenon"]
    assert sorted((role["kind"], role["name"], subjects) for role, subjects in bound) == [
        ("ClusterRole", "tenon-operator", on_call),
        ("Role", "tenon-operator", on_call),
    ]


@pytest.mark.parametrize("subject", ["ana", {"kind": "Team", "name": "a"}, {"kind": "ServiceAccount", "name": "bot"}])
def test_a_subject_that_kubernetes_would_refuse_is_named(render, subject):
    with pytest.raises(Refused, match="/access/viewers/0"):
        render({"access": {"viewers": [subject]}})
