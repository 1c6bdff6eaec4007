"""The note on nodes whose instance type the catalogue lacks, which a total must not seem to count as free."""

from collections.abc import Mapping

from domain.apis.formatting import some_of
from domain.cloudprovider.instance_types import Catalog


def unpriced_note(instance_types: Mapping[str, str], catalog: Catalog) -> str | None:
    """Names the instance types that have no known price. `instance_types` gives each node's, by its name."""
    unknown = {name: plan for name, plan in instance_types.items() if catalog.hourly_price(plan) is None}
    if not unknown:
        return None
    plans = some_of(sorted({plan or "(no label)" for plan in unknown.values()}), most=10)
    nodes = f"{len(unknown):,}, such as {min(unknown)}"
    return (
        f"The totals leave out nodes whose instance type has no known price: {nodes}. Unknown instance types: {plans}."
    )
