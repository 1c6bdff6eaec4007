"""`record/<key>`: something that happened to the cluster, kept for as long as Temporal keeps closed workflows."""

from temporalio import workflow

from activities import contract


@workflow.defn(name=contract.RECORD)
class RecordWorkflow:
    @workflow.run
    async def run(self) -> None:
        """Ends at once. The record is the memo that it was started with."""
