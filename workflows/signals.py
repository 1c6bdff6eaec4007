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

from activities.contract import PAUSE, RESUME
from domain.apis.pause import Pause, PauseRequest, after_requests, read_signal

ModelT = TypeVar("ModelT", bound=BaseModel)


def read_model(arguments: Sequence[RawValue], model: type[ModelT]) -> ModelT | None:
    try:
        return model.model_validate_json(arguments[0].payload.data)
    except (IndexError, ValueError):
        return None


class PauseInbox:
    """Pause and resume signals that have arrived, until they are saved in Kubernetes."""

    def __init__(self, unsaved: Sequence[PauseRequest], *, node_claim: str = "", unheeded_resume: str = "") -> None:
        self.unsaved = list(unsaved)
        # What was not understood in the last resume, which therefore lifted nothing.
        self.unheeded_resume = unheeded_resume
        self._node_claim = node_claim

    def receive(self, signal: str, arguments: Sequence[RawValue]) -> None:
        if signal in (PAUSE, RESUME):
            values = [_value(argument) for argument in arguments]
            request = read_signal(values, workflow.now(), resume=signal == RESUME, node_claim=self._node_claim)
            self.unsaved.append(request)
            self.unheeded_resume = request.pause.not_understood if request.resume else ""

    def saved(self, requests: Sequence[PauseRequest]) -> None:
        del self.unsaved[: len(requests)]

    def unsaved_pauses(self) -> list[Pause]:
        return list(after_requests((), self.unsaved, workflow.now()))

    def status(self, saved: Sequence[Pause]) -> tuple[tuple[Pause, ...], dict[str, object]]:
        """The pauses in force, and their part of a `status` reply."""
        pauses = after_requests(saved, self.unsaved, workflow.now())
        unread = [pause.not_understood for pause in pauses if pause.not_understood]
        if self.unheeded_resume:
            unread.append(f"a resume was ignored: {self.unheeded_resume}")
        return pauses, {
            "pauses": [pause.to_wire() for pause in pauses],
            "saved": not self.unsaved,
            "notUnderstood": unread,
        }


def _value(argument: RawValue) -> object:
    payload = argument.payload
    if payload.metadata.get("encoding") == b"binary/null":
        return None
    try:
        return json.loads(payload.data)
    except (ValueError, RecursionError):
        return payload.data
