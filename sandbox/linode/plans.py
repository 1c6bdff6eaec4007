"""The plans that the stand-in sells: Linode's sizes and prices as of 2024-07-11."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# Memory and disk in GiB, transfer in GB, network in Mbit/s, prices in dollars an hour/a month.
# The g2 plans are from public quotes up to June 2026, which gave no transfer or network: those stand at 0.
# GPU plans have had no monthly price since 2026-07.
TABLE = """
id                vcpus  memory  disk  transfer  network  gpus  price        id-cgk         br-gru
g6-nanode-1       1      1       25    1000      1000     0     0.0075/5     0.009/6        0.0105/7
g6-standard-1     1      2       50    2000      2000     0     0.018/12     0.022/14.4     0.025/16.8
g6-standard-2     2      4       80    4000      4000     0     0.036/24     0.043/28.8     0.05/33.6
g6-standard-4     4      8       160   5000      5000     0     0.072/48     0.086/57.6     0.101/67.2
g6-standard-6     6      16      320   8000      6000     0     0.144/96     0.173/115.2    0.202/134.4
g6-standard-8     8      32      640   16000     7000     0     0.288/192    0.346/230.4    0.403/268.8
g6-standard-16    16     64      1280  20000     9000     0     0.576/384    0.691/460.8    0.806/537.6
g6-standard-20    20     96      1920  20000     10000    0     0.864/576    1.037/691.2    1.21/806.4
g6-standard-24    24     128     2560  20000     11000    0     1.152/768    1.382/921.6    1.613/1075.2
g6-standard-32    32     192     3840  20000     12000    0     1.728/1152   2.074/1382.4   2.419/1612.8
g7-highmem-1      2      24      20    5000      5000     0     0.09/60      0.108/72       0.126/84
g7-highmem-2      2      48      40    6000      6000     0     0.18/120     0.216/144      0.252/168
g7-highmem-4      4      90      90    7000      7000     0     0.36/240     0.432/288      0.504/336
g7-highmem-8      8      150     200   8000      8000     0     0.72/480     0.864/576      1.008/672
g7-highmem-16     16     300     340   9000      9000     0     1.44/960     1.728/1152     2.016/1344
g6-dedicated-2    2      4       80    4000      4000     0     0.054/36     0.065/43.2     0.076/50.4
g6-dedicated-4    4      8       160   5000      5000     0     0.108/72     0.13/86.4      0.151/100.8
g6-dedicated-8    8      16      320   6000      6000     0     0.216/144    0.259/172.8    0.302/201.6
g6-dedicated-16   16     32      640   7000      7000     0     0.432/288    0.518/345.6    0.605/403.2
g6-dedicated-32   32     64      1280  8000      8000     0     0.864/576    1.037/691.2    1.21/806.4
g6-dedicated-48   48     96      1920  9000      9000     0     1.296/864    1.555/1036.8   1.814/1209.6
g6-dedicated-50   50     128     2500  10000     10000    0     1.728/1152   2.074/1382.4   2.419/1612.8
g6-dedicated-56   56     256     5000  11000     11000    0     3.456/2304   4.147/2764.8   4.838/3225.6
g6-dedicated-64   64     512     7200  12000     12000    0     6.912/4608   8.294/5529.6   9.677/6451.2
g1-gpu-rtx6000-1  8      32      640   16000     10000    1     1.5          -              -
g1-gpu-rtx6000-2  16     64      1280  20000     10000    2     3            -              -
g1-gpu-rtx6000-3  20     96      1920  20000     10000    3     4.5          -              -
g1-gpu-rtx6000-4  24     128     2560  20000     10000    4     6            -              -
g2-gpu-rtx4000a1-s   4   16      512   0         0        1     0.52         -              -
g2-gpu-rtx4000a1-m   8   32      512   0         0        1     0.67         -              -
g2-gpu-rtx4000a1-l   16  64      512   0         0        1     0.96         -              -
g2-gpu-rtx4000a1-xl  32  128     512   0         0        1     1.53         -              -
g2-gpu-rtx4000a2-s   8   32      1024  0         0        2     1.05         -              -
g2-gpu-rtx4000a2-m   16  64      1024  0         0        2     1.34         -              -
g2-gpu-rtx4000a2-hs  16  64      2048  0         0        2     1.49         -              -
g2-gpu-rtx4000a4-s   32  128     2048  0         0        4     2.96         -              -
g2-gpu-rtx4000a4-m   48  196     2048  0         0        4     3.57         -              -
g7-premium-2      2      4       80    4000      4000     0     0.0645/43    0.078/51.84    0.091/60.48
g7-premium-4      4      8       160   5000      5000     0     0.129/86     0.156/103.68   0.181/120.96
g7-premium-8      8      16      320   6000      6000     0     0.2595/173   0.311/207.36   0.363/241.92
g7-premium-16     16     32      640   7000      7000     0     0.519/346    0.622/414.72   0.726/483.84
g7-premium-32     32     64      1280  8000      8000     0     1.0365/691   1.244/829.44   1.452/967.68
g7-premium-48     48     96      1920  9000      9000     0     1.5555/1037  1.866/1244.16  2.177/1451.52
g7-premium-50     50     128     2500  10000     10000    0     2.073/1382   2.488/1658.88  2.903/1935.36
g7-premium-56     56     256     5000  11000     11000    0     4.1475/2765  4.977/3317.76  5.806/3870.72
g7-premium-64     64     512     7200  12000     12000    0     8.295/5530   9.953/6635.52  11.612/7741.44
"""
LABEL_PREFIXES = {"nanode": "Nanode", "dedicated": "Dedicated", "gpu": "Dedicated", "premium": "Premium"}


@dataclass(frozen=True)
class Price:
    hourly: float
    monthly: float | None = None


@dataclass(frozen=True)
class Plan:
    id: str
    vcpus: int
    memory_mib: int
    disk_mib: int
    price: Price
    gpus: int = 0
    transfer: int = 0
    network_out: int = 0
    region_prices: Mapping[str, Price] = field(default_factory=dict)

    @property
    def plan_class(self) -> str:
        return self.id.split("-")[1]

    @property
    def runs_on_lke(self) -> bool:
        return self.plan_class != "nanode" and "-rtx6000-" not in self.id and "-edge-" not in self.id

    def is_gated(self, *, enterprise: bool) -> bool:
        hidden = any(part in self.id for part in ("-accelerated-", "-blackwell-", "g8-premium-128-ht"))
        return hidden or (enterprise and self.gpus > 0)

    def to_json(self) -> dict[str, Any]:
        label = f"{LABEL_PREFIXES.get(self.plan_class, 'Linode')} {self.memory_mib // 1024}GB"
        return {
            "id": self.id,
            "label": f"{label} + {self.id.split('-')[2].upper()} GPU x{self.gpus}" if self.gpus else label,
            "class": self.plan_class,
            "vcpus": self.vcpus,
            "memory": self.memory_mib,
            "disk": self.disk_mib,
            "transfer": self.transfer,
            "network_out": self.network_out,
            "gpus": self.gpus,
            "accelerated_devices": 0,
            "successor": None,
            "price": vars(self.price),
            "region_prices": [{"id": region, **vars(price)} for region, price in self.region_prices.items()],
        }


def recorded_plans() -> dict[str, Plan]:
    header, *rows = (line.split() for line in TABLE.strip().splitlines())
    regions = header[header.index("price") + 1 :]
    return {row[0]: _plan(dict(zip(header, row, strict=True)), regions) for row in rows}


def _plan(row: Mapping[str, str], regions: list[str]) -> Plan:
    return Plan(
        id=row["id"],
        vcpus=int(row["vcpus"]),
        memory_mib=int(row["memory"]) * 1024,
        disk_mib=int(row["disk"]) * 1024,
        price=_price(row["price"]),
        gpus=int(row["gpus"]),
        transfer=int(row["transfer"]),
        network_out=int(row["network"]),
        region_prices={region: _price(row[region]) for region in regions if row[region] != "-"},
    )


def _price(cell: str) -> Price:
    return Price(*map(float, cell.split("/")))
