"""What is known of the LKE cluster that nodes are bought for."""

from pydantic import BaseModel

_MOST_NODES = {False: 250, True: 500}


class LkeFacts(BaseModel, frozen=True):
    enterprise: bool = False
    # The last two come from the dry run, and stay empty with DISABLE_DRY_RUN.
    k8s_version: str = ""
    # Why Linode would refuse a create call with this token.
    refusal: str = ""

    @property
    def most_nodes(self) -> int:
        return _MOST_NODES[self.enterprise]
