"""What the workflows' pages in the Temporal UI have in common."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from temporalio import workflow
from temporalio.api.sdk.v1 import WorkflowInteractionDefinition, WorkflowMetadata
from temporalio.common import RawValue
from temporalio.converter import PayloadConverter
from temporalio.worker import HandleQueryInput, WorkflowInboundInterceptor

from activities import contract
from domain.apis.formatting import literal

_METADATA_QUERY = "__temporal_workflow_metadata"
_PAUSABLE = (contract.SCHEDULING, contract.NODE_CLAIM, contract.DISRUPTION)
_EXAMPLE = '{"reason": "release day", "for": "2h"}'


def link(workflow_id: str) -> str:
    path = f"/namespaces/{quote(workflow.info().namespace, safe='')}/workflows/{quote(workflow_id, safe='')}"
    return f"[{literal(workflow_id)}]({path})"


def bullets(sentences: Iterable[str]) -> Iterator[str]:
    return (f"- {literal(sentence)}" for sentence in sentences)


def how_to_pause(what: str) -> str:
    signal = f"choose Send a Signal and `{contract.PAUSE}`, with no input or one like `{_EXAMPLE}`"
    return f"To pause {what}, {signal}. If this UI is read-only, use `tenon pause`."


class SignalMenu(WorkflowInboundInterceptor):
    """Lists pause and resume in the UI's signal menu. It shows only named handlers, and `signals` says why none is."""

    async def handle_query(self, input: HandleQueryInput) -> Any:
        answer = await super().handle_query(input)
        if input.query != _METADATA_QUERY or workflow.info().workflow_type not in _PAUSABLE:
            return answer
        metadata = PayloadConverter.default.from_payload(answer.payload, WorkflowMetadata)
        del metadata.definition.signal_definitions[:]
        metadata.definition.signal_definitions.extend(
            [
                WorkflowInteractionDefinition(name=contract.PAUSE, description=f"Input, if any: {_EXAMPLE}"),
                WorkflowInteractionDefinition(name=contract.RESUME, description="Lifts the pause. It needs no input"),
            ]
        )
        return RawValue(PayloadConverter.default.to_payload(metadata))
