"""The plans of `--catalog`: a saved reply of `GET /linode/types`."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from domain.cloudprovider.linode_types import LinodeType
from domain.manifests.shapes import FieldError
from worker.cli.plan.files import InputReader, source_name
from worker.errors import UserError


def read_plans(path: str) -> tuple[LinodeType, ...]:
    """Takes one page, several pages in a row, or the bare list that `linode-cli --json` prints."""
    plans = {plan.id: plan for page in InputReader().documents([path]) for plan in _plans_in(page.body, page.source)}
    if not plans:
        raise UserError(f"{source_name(path)}: lists no plans; --catalog takes a reply of GET /linode/types")
    return tuple(plans.values())


def _plans_in(page: Any, source: str) -> Iterator[LinodeType]:
    entries = page.get("data") if isinstance(page, dict) else page
    if not isinstance(entries, list):
        raise UserError(f"{source}: data: must be a list of plans; --catalog takes a reply of GET /linode/types")
    for index, entry in enumerate(entries):
        try:
            yield LinodeType.model_validate(entry)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            name = entry.get("id") if isinstance(entry, dict) else None
            title = f"plan {name}: " if isinstance(name, str) else ""
            raise UserError(f"{source}: {title}{FieldError(first['msg'], 'data', index, *first['loc'])}") from None
