"""What is left to do once a Linode exists. It is kept on the claim, so that editing the class cannot change it."""

from domain.instances.disks import DataDisk
from domain.wire.meta import Taint, WireModel


class Build(WireModel):
    image: str
    root_label: str = ""
    swap_device: str = ""
    data_disks: tuple[DataDisk, ...] = ()
    kernel: str = ""
    # The token's public half, and the claim UID that it is derived from, which a restore does not change here.
    token_id: str
    token_seed: str
    # What the kubelet was told to register with.
    taints: tuple[Taint, ...] = ()

    @property
    def changes_the_default(self) -> bool:
        """Whether the disks and the configuration that come with the image are not enough."""
        return bool(self.root_label or self.data_disks or self.kernel)
