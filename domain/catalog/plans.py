"""A Linode plan, as `GET /linode/types` describes it."""

from pydantic import BaseModel, ConfigDict, Field

from domain import names

# For plans that have no monthly cap.
_HOURS_PER_MONTH = 730


class Price(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    hourly: float | None = Field(default=None, ge=0)
    monthly: float | None = Field(default=None, ge=0)


class RegionPrice(Price):
    id: str


class Plan(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True)

    id: str
    family: str = Field(alias="class")
    vcpus: int = Field(gt=0)
    memory: int = Field(gt=0, description="MiB")
    disk: int = Field(ge=0, description="MiB")
    transfer: int = 0
    network_out: int = 0
    gpus: int = 0
    accelerated_devices: int = 0
    price: Price
    region_prices: tuple[RegionPrice, ...] = ()

    @property
    def gpu_name(self) -> str | None:
        parts = self.id.split("-")
        return parts[2] if len(parts) > 2 and parts[1] == "gpu" else None

    @property
    def runs_on_lke(self) -> bool:
        return self.family != "nanode" and self.gpu_name != "rtx6000"

    def price_in(self, region: str) -> Price:
        return next((price for price in self.region_prices if price.id == region), self.price)

    def monthly_price_in(self, region: str) -> float:
        price = self.price_in(region)
        return price.monthly if price.monthly is not None else (price.hourly or 0) * _HOURS_PER_MONTH

    def labels_in(self, region: str) -> dict[str, str]:
        labels = {
            names.INSTANCE_TYPE: self.id,
            names.CAPACITY_TYPE: names.ON_DEMAND,
            names.ARCH: "amd64",
            names.OS: "linux",
            names.REGION: region,
            names.LINODE_REGION: region,
            # Linode has no zones. The Go provider labels each node with its region, and manifests rely on it.
            names.ZONE: region,
            names.INSTANCE_CPU: str(self.vcpus),
            names.INSTANCE_MEMORY: str(self.memory),
            names.INSTANCE_DISK: str(self.disk),
            names.INSTANCE_TRANSFER: str(self.transfer),
            names.INSTANCE_NETWORK_OUT: str(self.network_out),
            names.INSTANCE_CLASS: self.family,
            names.INSTANCE_GENERATION: self.id.split("-")[0].removeprefix("g"),
            names.INSTANCE_GPU_COUNT: str(self.gpus),
            names.INSTANCE_ACCELERATORS: str(self.accelerated_devices),
        }
        if self.gpu_name:
            labels[names.INSTANCE_GPU_NAME] = self.gpu_name
        return labels
