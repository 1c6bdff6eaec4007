"""What is remembered, in the ConfigMap `tenon-state`, of an upgrade that has stopped."""

from domain.apis.meta import Time, WireModel


class UpgradeStop(WireModel):
    """A replacement that came up no newer than the node that it was to upgrade. One is enough to stop the rest."""

    node: str
    kubelet_version: str
    joined_at: Time
    target_version: str
    # In instance mode, as it was when the replacement was bought.
    api_server_version: str = ""

    def __str__(self) -> str:
        return (
            f"the upgrade to {self.target_version} has stopped: the replacement {self.node} came up with kubelet "
            f"{self.kubelet_version}, which is no newer than the node that it was to replace. Tenon tries again once "
            "a node comes up newer, the cluster's version changes, the NodePool or its class is edited, "
            "or on `tenon resume --node-pool`"
        )
