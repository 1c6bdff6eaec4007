"""Reading signals so that no input can stall a workflow or be dropped.

A named Python handler stalls on the wrong number of arguments and drops input of the wrong type. So every
workflow takes its signals through one dynamic handler, raw, and reads them here.
"""

import json
from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel
from temporalio import workflow
from temporalio.common import RawValue

from activities.contract import ADMIT, ADMITTED, CHANGED, CONFIGURE, PAUSE, PODS_PENDING, RESUME, SCHEDULING
from domain.apis.pause import Pause, PauseRequest, after_requests, read_signal

ModelT = TypeVar("ModelT", bound=BaseModel)

_OWN_SIGNALS = (ADMIT, ADMITTED, CHANGED, CONFIGURE, PODS_PENDING)
_LONGEST_NAME = 60


def read_model(arguments: Sequence[RawValue], model: type[ModelT]) -> ModelT | None:
    try:
        return model.model_validate_json(arguments[0].payload.data)
    except (IndexError, ValueError):
        return None


class PauseInbox:
    """Pause and resume signals that have arrived, until they are saved in Kubernetes, and those that had no effect."""

    def __init__(
        self, unsaved: Sequence[PauseRequest], *, node_claims: Sequence[str] = ("",), unheeded_resume: str = ""
    ) -> None:
        self.unsaved = list(unsaved)
        # The claims that a signal covers. The empty name leaves that to the signal's input.
        self.node_claims = node_claims
        # What was not understood in the last resume, which therefore lifted nothing.
        self.unheeded_resume = unheeded_resume
        self.resumed_node_pool = ""
        self._unknown_signal = ""

    def receive(self, signal: str, arguments: Sequence[RawValue]) -> None:
        if signal in (PAUSE, RESUME):
            values, self._unknown_signal = [_value(argument) for argument in arguments], ""
            for name in self.node_claims:
                request = read_signal(values, workflow.now(), resume=signal == RESUME, node_claim=name)
                self.unsaved.append(request)
                self.unheeded_resume = request.pause.not_understood if request.resume else ""
                self.resumed_node_pool = request.pause.node_pool if request.resume else ""
        elif signal not in _OWN_SIGNALS:
            self._unknown_signal = _unknown(signal)

    def saved(self, requests: Sequence[PauseRequest]) -> None:
        del self.unsaved[: len(requests)]

    def unsaved_pauses(self) -> list[Pause]:
        return list(self.in_force(()))

    def in_force(self, saved: Sequence[Pause]) -> tuple[Pause, ...]:
        # No signal replaces or lifts a pause by annotation.
        signalled = after_requests((each for each in saved if not each.annotated), self.unsaved, workflow.now())
        return (*signalled, *(each for each in saved if each.annotated))

    def not_understood(self, pauses: Sequence[Pause]) -> list[str]:
        resume = self.unheeded_resume and f"a resume was ignored: {self.unheeded_resume}"
        notes = (*(pause.not_understood for pause in pauses), resume, self._unknown_signal)
        return list(dict.fromkeys(filter(None, notes)))

    def status(self, pauses: Sequence[Pause]) -> dict[str, object]:
        """Returns the part of a `status` reply that is about the pauses in force."""
        return {
            "pauses": [pause.to_wire() for pause in pauses],
            "saved": not self.unsaved,
            "notUnderstood": self.not_understood(pauses),
        }


def stray_signal(name: str) -> list[str]:
    """Returns the note for a person's signal to a workflow that takes none."""
    note = f"The signal {name[:_LONGEST_NAME]} does nothing here. To pause, send {PAUSE} to the workflow {SCHEDULING}"
    return [] if name in _OWN_SIGNALS else [note]


def _unknown(name: str) -> str:
    return f"the signal {name[:_LONGEST_NAME]!r} did nothing; the signals are {PAUSE} and {RESUME}"


def _value(argument: RawValue) -> object:
    payload = argument.payload
    if payload.metadata.get("encoding") == b"binary/null":
        return None
    try:
        return json.loads(payload.data)
    except (ValueError, RecursionError):
        return payload.data
