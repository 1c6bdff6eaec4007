"""The names and payload schemas that running workflows depend on, read from the code."""

import inspect
import sys

from pydantic import TypeAdapter
from temporalio import activity, workflow

from activities import contract
from worker.runtime.temporal_worker import WORKFLOWS

SIGNALS = ("PAUSE", "RESUME", "CHANGED", "PODS_PENDING", "CONFIGURE", "ADMIT", "ADMITTED", "EVICTED")


def todays_contract():
    modules = (module for name, module in list(sys.modules.items()) if name.startswith("activities."))
    classes = {each for module in modules for each in vars(module).values() if isinstance(each, type)}
    methods = (method for each in classes for method in vars(each).values() if inspect.isfunction(method))
    activities = filter(None, map(activity._Definition.from_callable, methods))
    workflows = list(map(workflow._Definition.must_from_class, WORKFLOWS))
    return {
        "activities": {each.name: _signature(each) for each in activities},
        "workflows": {each.name: _signature(each) for each in workflows},
        "queries": {
            f"{each.name} {name}": _signature(query) for each in workflows for name, query in each.queries.items()
        },
        "signals": {getattr(contract, name): {} for name in SIGNALS},
        "searchAttributes": {key.name: {} for key in (*contract.SEARCH_ATTRIBUTES, *contract.LIST_ATTRIBUTES)},
    }


def breaks(old, new, path=""):
    """Yields each place where `new` would refuse or drop something that `old` allowed."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from breaks(*pair, f"{path}/{index}")
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() - {"required"}):
            yield from breaks(old[key], new[key], f"{path}/{key}") if key in new else [f"{path}/{key} is gone"]
        if "type" in old and not path.endswith("/properties"):
            yield from (f"{path} gained the rule {key}" for key in new.keys() - old.keys() - {"required"})
            yield from (
                f"{path} now needs {key}" for key in set(new.get("required", ())) - set(old.get("required", ()))
            )
    elif old != new:
        yield f"{path} changed from {old} to {new}"


def _signature(definition):
    return {"arguments": [_schema(each) for each in definition.arg_types or ()], "result": _schema(definition.ret_type)}


def _schema(hint):
    whole = TypeAdapter(hint).json_schema()

    def inlined(part, *, names_fields=False):
        if isinstance(part, list):
            return [inlined(each) for each in part]
        if not isinstance(part, dict):
            return part
        if "$ref" in part:
            return inlined(whole["$defs"][part["$ref"].rpartition("/")[2]])
        # Python's names, docstrings and defaults are free to change.
        free = () if names_fields else ("$defs", "title", "description", "default")
        return {key: inlined(each, names_fields=key == "properties") for key, each in part.items() if key not in free}

    return inlined(whole)
