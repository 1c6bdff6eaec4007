"""Checks the reply to a create call for the tags, without which a machine would bill unseen for ever."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import structlog

from domain.cloudprovider.errors import LinodeError
from domain.cloudprovider.machine import Machine
from domain.cloudprovider.tags import distinct_tags, ownership_tags, tags_not_in

log = structlog.get_logger()


async def with_its_tags(
    machine: Machine,
    wanted: Sequence[str],
    tag: Callable[[int, Sequence[str]], Awaitable[Machine]],
    delete: Callable[[int], Awaitable[None]],
) -> Machine:
    """Returns the new machine, tagged again if need be. One that Tenon could not find again is deleted at once.

    That one is returned too, with its fault: it was billed, so it must count among the machines bought in vain.
    """
    if dropped := tags_not_in(machine.tags, wanted):
        with suppress(LinodeError):
            machine = await tag(machine.id, distinct_tags([*machine.tags, *wanted]))
        machine = replace(machine, dropped_tags=tuple(dropped))
    if not (missing := tags_not_in(machine.tags, ownership_tags(wanted))):
        return machine
    fault = f"Linode made {machine.title} without the tag {missing[0]}"
    try:
        await delete(machine.id)
    except LinodeError as error:
        log.error("untagged machine left running", machine=machine.title, error=str(error))
        return replace(machine, fault=f"{fault}, and Tenon could not delete it yet ({error})")
    fault += ", so Tenon deleted it; check that LINODE_TOKEN's user is unrestricted"
    return replace(machine, fault=fault, deleted=True)
