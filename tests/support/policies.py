"""Admission policies and webhooks that refuse some of Tenon's writes, and by default nobody else's."""

import itertools
from contextlib import asynccontextmanager

from sandbox.kube import KubeError
from tests.support.waiting import eventually

REFUSAL = "frozen-by-policy"
DEAD_WEBHOOK = "dead.example.com"
_API = "admissionregistration.k8s.io/v1"
_NUMBERS = itertools.count()


def of_pool(pool):
    """A CEL condition for a NodePool, its claims and what they own, and the pods of the app of the same name."""
    target = "(object == null ? oldObject : object).metadata"
    labelled = (f"{target}.?labels[?'{key}'].orValue('') == '{pool}'" for key in ("karpenter.sh/nodepool", "app"))
    owned = f"{target}.?ownerReferences.orValue([]).exists(each, each.name.startsWith('{pool}-'))"
    return " || ".join([*labelled, owned, f"request.name == '{pool}'", f"request.name.startsWith('{pool}-')"])


@asynccontextmanager
async def refusing(kube, resource, operation, when="true", *, by_webhook=False, user="tenon"):
    """A policy answers with 403, and a webhook that nothing serves with 500. `when` is a CEL condition.

    Yields a name that appears in each of its refusals.
    """
    name = f"refusal-{next(_NUMBERS):04}"
    rules = [_rule(resource, operation), _rule("configmaps", "CREATE")]
    struck = f"request.userInfo.username.contains('{user}') && request.operation == '{operation}' && ({when})"
    struck += f" && request.resource.resource == '{resource.partition('/')[0]}'"
    conditions = [{"name": "struck", "expression": f"request.name == '{name}' || ({struck})"}]
    objects = (_webhook if by_webhook else _policy)(name, rules, conditions)
    for each in objects:
        await kube.apply(each)

    async def in_force():
        # The API server takes a moment to load it, so it also refuses one ConfigMap that is there to ask.
        probe = {"metadata": {"name": name}}
        try:
            await kube.request("POST", "/api/v1/namespaces/default/configmaps", probe, params={"dryRun": "All"})
        except KubeError as error:
            return (DEAD_WEBHOOK if by_webhook else REFUSAL) in str(error)
        return False

    try:
        await eventually(in_force, timeout=90, what=f"the refusal of {operation} {resource}")
        yield name
    finally:
        for each in reversed(objects):
            await kube.delete(each["kind"], name)


def _rule(resource, operation):
    return {"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]}


def _object(kind, name, **fields):
    return {"apiVersion": _API, "kind": kind, "metadata": {"name": name}, **fields}


def _policy(name, rules, conditions):
    spec = {
        "matchConstraints": {"resourceRules": rules},
        "matchConditions": conditions,
        "validations": [{"expression": "false", "message": REFUSAL, "reason": "Forbidden"}],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        _object("ValidatingAdmissionPolicy", name, spec=spec),
        _object("ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]


def _webhook(name, rules, conditions):
    webhook = {
        "name": f"{name}.{DEAD_WEBHOOK}",
        # A Service that does not exist, so that the API server fails without dialling anything.
        "clientConfig": {"service": {"namespace": "default", "name": "no-such-webhook"}},
        "rules": rules,
        "matchConditions": conditions,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return [_object("ValidatingWebhookConfiguration", name, webhooks=[webhook])]
