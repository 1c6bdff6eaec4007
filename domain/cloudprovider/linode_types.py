"""Instance types as `GET /linode/types` describes them, and a recorded list for planning offline."""

from functools import cache

from pydantic import BaseModel, ConfigDict, Field

from domain.apis import names

# For instance types that have no monthly cap.
_HOURS_PER_MONTH = 730
# Linode sets the hourly price of a plan with a cap at this share of the cap, which is so reached after 667 hours.
_HOURLY_SHARE_OF_CAP = 0.0015

RECORDED_ON = "2024-07-11, and of 2026 for newer instance types"

_DEARER_REGIONS = ("id-cgk", "br-gru")
# Memory and disk are in MiB, prices in dollars per hour/month.
# The g2 types are newer: their figures are those that public projects quoted from Linode's API up to June 2026.
# No source gave their transfer, network or regional prices, so the first two stand at 0.
# A price with no second part has no monthly cap. By public reports, GPU plans lost theirs on 2026-07-01.
_TABLE = """
plan             vcpus  memory     disk transfer network gpus  price        id-cgk         br-gru
g6-nanode-1          1    1024    25600     1000    1000    0  0.0075/5     0.009/6        0.0105/7
g6-standard-1        1    2048    51200     2000    2000    0  0.018/12     0.022/14.4     0.025/16.8
g6-standard-2        2    4096    81920     4000    4000    0  0.036/24     0.043/28.8     0.05/33.6
g6-standard-4        4    8192   163840     5000    5000    0  0.072/48     0.086/57.6     0.101/67.2
g6-standard-6        6   16384   327680     8000    6000    0  0.144/96     0.173/115.2    0.202/134.4
g6-standard-8        8   32768   655360    16000    7000    0  0.288/192    0.346/230.4    0.403/268.8
g6-standard-16      16   65536  1310720    20000    9000    0  0.576/384    0.691/460.8    0.806/537.6
g6-standard-20      20   98304  1966080    20000   10000    0  0.864/576    1.037/691.2    1.21/806.4
g6-standard-24      24  131072  2621440    20000   11000    0  1.152/768    1.382/921.6    1.613/1075.2
g6-standard-32      32  196608  3932160    20000   12000    0  1.728/1152   2.074/1382.4   2.419/1612.8
g7-highmem-1         2   24576    20480     5000    5000    0  0.09/60      0.108/72       0.126/84
g7-highmem-2         2   49152    40960     6000    6000    0  0.18/120     0.216/144      0.252/168
g7-highmem-4         4   92160    92160     7000    7000    0  0.36/240     0.432/288      0.504/336
g7-highmem-8         8  153600   204800     8000    8000    0  0.72/480     0.864/576      1.008/672
g7-highmem-16       16  307200   348160     9000    9000    0  1.44/960     1.728/1152     2.016/1344
g6-dedicated-2       2    4096    81920     4000    4000    0  0.054/36     0.065/43.2     0.076/50.4
g6-dedicated-4       4    8192   163840     5000    5000    0  0.108/72     0.13/86.4      0.151/100.8
g6-dedicated-8       8   16384   327680     6000    6000    0  0.216/144    0.259/172.8    0.302/201.6
g6-dedicated-16     16   32768   655360     7000    7000    0  0.432/288    0.518/345.6    0.605/403.2
g6-dedicated-32     32   65536  1310720     8000    8000    0  0.864/576    1.037/691.2    1.21/806.4
g6-dedicated-48     48   98304  1966080     9000    9000    0  1.296/864    1.555/1036.8   1.814/1209.6
g6-dedicated-50     50  131072  2560000    10000   10000    0  1.728/1152   2.074/1382.4   2.419/1612.8
g6-dedicated-56     56  262144  5120000    11000   11000    0  3.456/2304   4.147/2764.8   4.838/3225.6
g6-dedicated-64     64  524288  7372800    12000   12000    0  6.912/4608   8.294/5529.6   9.677/6451.2
g1-gpu-rtx6000-1     8   32768   655360    16000   10000    1  1.5
g1-gpu-rtx6000-2    16   65536  1310720    20000   10000    2  3
g1-gpu-rtx6000-3    20   98304  1966080    20000   10000    3  4.5
g1-gpu-rtx6000-4    24  131072  2621440    20000   10000    4  6
g2-gpu-rtx4000a1-s   4   16384   524288        0       0    1  0.52
g2-gpu-rtx4000a1-m   8   32768   524288        0       0    1  0.67
g2-gpu-rtx4000a1-l  16   65536   524288        0       0    1  0.96
g2-gpu-rtx4000a1-xl 32  131072   524288        0       0    1  1.53
g2-gpu-rtx4000a2-s   8   32768  1048576        0       0    2  1.05
g2-gpu-rtx4000a2-m  16   65536  1048576        0       0    2  1.34
g2-gpu-rtx4000a2-hs 16   65536  2097152        0       0    2  1.49
g2-gpu-rtx4000a4-s  32  131072  2097152        0       0    4  2.96
g2-gpu-rtx4000a4-m  48  200704  2097152        0       0    4  3.57
g7-premium-2         2    4096    81920     4000    4000    0  0.0645/43    0.078/51.84    0.091/60.48
g7-premium-4         4    8192   163840     5000    5000    0  0.129/86     0.156/103.68   0.181/120.96
g7-premium-8         8   16384   327680     6000    6000    0  0.2595/173   0.311/207.36   0.363/241.92
g7-premium-16       16   32768   655360     7000    7000    0  0.519/346    0.622/414.72   0.726/483.84
g7-premium-32       32   65536  1310720     8000    8000    0  1.0365/691   1.244/829.44   1.452/967.68
g7-premium-48       48   98304  1966080     9000    9000    0  1.5555/1037  1.866/1244.16  2.177/1451.52
g7-premium-50       50  131072  2560000    10000   10000    0  2.073/1382   2.488/1658.88  2.903/1935.36
g7-premium-56       56  262144  5120000    11000   11000    0  4.1475/2765  4.977/3317.76  5.806/3870.72
g7-premium-64       64  524288  7372800    12000   12000    0  8.295/5530   9.953/6635.52  11.612/7741.44
"""
# From a public copy of Akamai's price list of 2026-11-18, and from projects that quoted Linode's API in 2026. They
# gave no regional prices, so these plans have no known price in the dearer regions. A network that they did not give
# stands at 0. For G7 they gave the monthly price, and the hourly one is that of the Premium plan with the same cap.
_NEWER_TABLE = """
plan                             vcpus memory    disk transfer network gpus  price
g7-dedicated-4-2                     2   4096   81920     4000       0    0  0.0645/43
g7-dedicated-8-4                     4   8192  163840     5000       0    0  0.129/86
g7-dedicated-16-8                    8  16384  327680     6000       0    0  0.2595/173
g7-dedicated-32-16                  16  32768  655360     7000       0    0  0.519/346
g7-dedicated-64-32                  32  65536 1310720     8000       0    0  1.0365/691
g8-dedicated-4-2                     2   4096   41984        0    4000    0  0.07
g8-dedicated-8-4                     4   8192   81920        0       0    0  0.14
g8-dedicated-16-8                    8  16384  163840        0       0    0  0.27
g8-dedicated-32-16                  16  32768  327680        0       0    0  0.54
g8-dedicated-64-32                  32  65536  655360        0       0    0  1.08
g8-dedicated-8-2                     2   8192   83968        0       0    0  0.11
g8-dedicated-16-4                    4  16384  167936        0       0    0  0.21
g8-dedicated-32-8                    8  32768  327680        0       0    0  0.42
g8-dedicated-64-16                  16  65536  655360        0       0    0  0.84
g1-accelerated-netint-vpu-t1u1-s     8  16384  204800        0       0    0  0.42/280
g1-accelerated-netint-vpu-t1u2-s    12  24576  307200        0   16000    0  0.73/488
"""
_ACCELERATORS = {"g1-accelerated-netint-vpu-t1u1-s": 1, "g1-accelerated-netint-vpu-t1u2-s": 2}


class Price(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    hourly: float | None = Field(default=None, ge=0)
    monthly: float | None = Field(default=None, ge=0)

    @property
    def cap(self) -> float | None:
        """The most that one month bills, or None if there is no cap. Linode's Go client writes a missing one as 0."""
        return self.monthly or None

    @property
    def for_a_month(self) -> float:
        return self.cap or (self.hourly or 0) * _HOURS_PER_MONTH

    @property
    def steady(self) -> float:
        """What a whole month bills, as the hourly price of a plan with the usual cap that would bill the same."""
        return round(min(self.for_a_month, (self.hourly or 0) * _HOURS_PER_MONTH) * _HOURLY_SHARE_OF_CAP, 6)


class RegionPrice(Price):
    id: str


class LinodeType(BaseModel):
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
        return self.family != "nanode" and self.gpu_name != "rtx6000" and "-edge-" not in self.id

    def is_gated(self, *, enterprise: bool) -> bool:
        """Whether Cloud Manager offers it for LKE only to some accounts. What the API tells the others is not known."""
        special = self.family == "accelerated" or "blackwell" in self.id or self.id == "g8-premium-128-ht"
        return special or (enterprise and self.gpus > 0)

    def price_in(self, region: str) -> Price:
        return next((price for price in self.region_prices if price.id == region), self.price)

    def monthly_price_in(self, region: str) -> float:
        return self.price_in(region).for_a_month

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


@cache
def recorded_types() -> tuple[LinodeType, ...]:
    unknown = {"region_prices": tuple(RegionPrice(id=region) for region in _DEARER_REGIONS)}
    return (*_read(_TABLE), *(each.model_copy(update=unknown) for each in _read(_NEWER_TABLE)))


def _read(table: str) -> list[LinodeType]:
    return [_linode_type(*row.split()) for row in table.strip().splitlines()[1:]]


def _linode_type(name: str, *columns: str) -> LinodeType:
    vcpus, memory, disk, transfer, network_out, gpus = map(int, columns[:6])
    base, *regional = ([float(dollars) for dollars in price.split("/")] for price in columns[6:])
    return LinodeType(
        id=name,
        family=name.split("-")[1],
        vcpus=vcpus,
        memory=memory,
        disk=disk,
        transfer=transfer,
        network_out=network_out,
        gpus=gpus,
        accelerated_devices=_ACCELERATORS.get(name, 0),
        price=Price(hourly=base[0], monthly=base[1] if len(base) > 1 else None),
        region_prices=tuple(
            RegionPrice(id=region, hourly=hourly, monthly=monthly)
            for region, (hourly, monthly) in zip(_DEARER_REGIONS, regional, strict=False)
        ),
    )
