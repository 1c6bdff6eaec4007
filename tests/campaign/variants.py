"""How the cluster of a run is set up: its mode and tier, Tenon's feature gates, and the opt-in annotations."""

import random
from dataclasses import dataclass

_MODES_AND_TIERS = (("instance", "standard"), ("lke", "standard"), ("lke", "enterprise"))
DRA = "DRA"
GATES = (
    "CapacityBuffer",
    "MachineTaintPropagation",
    "NodeOverlay",
    "NodeRepair",
    "PredictionEnabled",
    "StaticCapacity",
    DRA,
)
# By annotation: the NodePool that gets it, and its value.
OPT_INS = {
    "tenon/move": ("general", "surge"),
    "tenon/make-room-for-daemonsets": ("general", "true"),
    "tenon/billing": ("general", "hourly"),
    "tenon/expiry": ("steady", "graceful"),
    # Room for one replacement beside the two nodes that the pool's limit allows.
    "tenon/max-hourly-price": ("capped", "0.11"),
}


@dataclass(frozen=True)
class Variant:
    mode: str = "lke"
    tier: str = "standard"
    features: frozenset = frozenset()

    @classmethod
    def of(cls, seed):
        chance = random.Random(f"{seed} variant")
        features = frozenset(each for each in (*GATES, *OPT_INS) if chance.random() < 0.4)
        return cls(*_MODES_AND_TIERS[seed % len(_MODES_AND_TIERS)], features)

    @property
    def names(self):
        return [f"{self.mode} mode", f"{self.tier} tier", *sorted(self.features)]

    @property
    def settings(self):
        return {
            "KARPENTER_MODE": self.mode,
            "FEATURE_GATES": ",".join(f"{each}=true" for each in GATES if each in self.features and each != DRA),
            "IGNORE_DRA_REQUESTS": str(DRA not in self.features).lower(),
        }

    def annotations(self, pool):
        return {key: value for key, (its, value) in OPT_INS.items() if key in self.features and its == pool}

    def operation(self, verb):
        """Returns the stand-in's name for the call that creates, lists or deletes a machine in this mode."""
        return f"{verb}_{'pool' if self.mode == 'lke' else 'instance'}{'s' if verb == 'list' else ''}"
