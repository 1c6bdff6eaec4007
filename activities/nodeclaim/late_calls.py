"""Create calls that may yet land after the claim that made them has gone, or has been given a new UID."""

from activities.cluster import Services
from domain.apis.launch_record import LaunchRecord
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.tags import claim_key
from domain.state.learned import Abandoned


async def abandon_calls(services: Services, claim: NodeClaim, record: LaunchRecord | None) -> None:
    """Lets the sweep tell such a machine from an orphan, which it would leave running once pods had landed on it."""
    if record and (record.outcome == "sent" or record.creates > 1):
        abandoned = Abandoned(key=claim_key(record.claim_uid), claim=claim.name, node_pool=claim.pool_name)
        await services.state.update(lambda state: state.abandoning(abandoned))
