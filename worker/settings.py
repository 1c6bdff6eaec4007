"""Settings from the environment, under the names that Karpenter and the Go provider use."""

from typing import Annotated, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from domain.apis.launch_record import Mode
from domain.cloudprovider.bootstrap import ca_hashes_of, endpoint_of
from domain.cloudprovider.facts import LkeFacts
from domain.cloudprovider.tags import LONGEST_CLUSTER_NAME
from domain.state.gates import DRA, NODE_OVERLAY, Gates
from domain.state.leases import KARPENTER_LEASE
from domain.state.options import SchedulingOptions, parse_scheduler_config
from domain.state.timing import Duration, Timing
from domain.validation.node_pool import HOW_TO_WRITE, parse_cap
from worker.errors import UserError

_WHEN_MISSING = {
    "LINODE_TOKEN": "set it to a Linode API token with the scopes lke:read_write and linodes:read_write",
    "CLUSTER_NAME": "set it to the label of your LKE cluster, or in instance mode to any name for the cluster",
}


def _pairs(text: object) -> object:
    """Reads `a=1,b=2`."""
    if not isinstance(text, str):
        return text
    entries = [entry.partition("=") for entry in text.split(",") if entry.strip()]
    if broken := [name.strip() for name, equals, _ in entries if not equals]:
        raise ValueError(f"{broken[0]!r} has no value; write a list like Name=value,Other=value")
    return {name.strip(): value.strip() for name, _, value in entries}


def _known_waits(text: object) -> object:
    waits = _pairs(text)
    if isinstance(waits, dict) and (unknown := sorted(waits.keys() - Timing.model_fields.keys())):
        raise ValueError(f"{unknown[0]!r} is not one of {', '.join(Timing.model_fields)}")
    return waits


def _http_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL that starts with https:// or http://")
    return text.rstrip("/")


def _scheduler_config(text: str) -> str:
    parse_scheduler_config(text)
    return text


def _price_cap(text: object) -> object:
    if isinstance(text, str) and parse_cap(text) is None:
        raise ValueError(HOW_TO_WRITE)
    return text


def _fits_in_a_tag(cluster_name: str) -> str:
    if len(cluster_name) > LONGEST_CLUSTER_NAME:
        raise ValueError(
            f"goes into a Linode tag, which leaves it {LONGEST_CLUSTER_NAME} characters; rename the cluster"
        )
    return cluster_name


def _token(token: SecretStr) -> SecretStr:
    # A Secret made with `echo` ends in a newline. Anything else that no header can hold would be quoted in errors.
    text = token.get_secret_value().strip()
    if not text or not all("!" <= character <= "~" for character in text):
        raise ValueError("is blank or holds characters that no token has; copy it again")
    return SecretStr(text)


HttpUrl = Annotated[str, AfterValidator(_http_url)]
Port = Annotated[int, Field(ge=0, le=65535)]


class _Environment(BaseSettings):
    # A chart renders a value that is not set as an empty string.
    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True)


class PlanningSettings(_Environment):
    """What shapes a decision, whether the worker makes it or `tenon plan` does."""

    region: str = Field(default="us-east", validation_alias=AliasChoices("LINODE_REGION", "CLUSTER_REGION"))
    vm_memory_overhead_percent: float = Field(default=0.075, ge=0, lt=1)
    max_nodes: int | None = Field(default=None, ge=0)
    max_hourly_price: Annotated[float | None, BeforeValidator(_price_cap)] = None
    consolidation_payback: Duration = SchedulingOptions.consolidation_payback
    preference_policy: Literal["Respect", "Ignore"] = "Respect"
    min_values_policy: Literal["Strict", "BestEffort"] = "Strict"
    ignore_dra_requests: bool = True
    scheduler_config: Annotated[str, AfterValidator(_scheduler_config)] = ""
    feature_gates: Annotated[dict[str, bool], NoDecode, BeforeValidator(_pairs)] = Field(default_factory=dict)

    @property
    def gates(self) -> Gates:
        # Karpenter's documentation spells one gate in the plural, and its code in the singular.
        named = (NODE_OVERLAY if name == "NodeOverlays" else name for name, on in self.feature_gates.items() if on)
        return frozenset(named).union(() if self.ignore_dra_requests else [DRA])

    def scheduling_options(self, max_nodes: int | None = None, lke: LkeFacts | None = None) -> SchedulingOptions:
        return SchedulingOptions(
            max_nodes=next(
                cap for cap in (max_nodes, self.max_nodes, (lke or LkeFacts()).most_nodes) if cap is not None
            ),
            max_hourly_price=self.max_hourly_price,
            consolidation_payback=self.consolidation_payback,
            preference_policy=self.preference_policy,
            min_values_policy=self.min_values_policy,
            static_capacity="StaticCapacity" in self.gates,
            default_spread=parse_scheduler_config(self.scheduler_config),
        )


class ConnectionSettings(PlanningSettings):
    """Where the cluster and Temporal are. Temporal's SDK reads the other TEMPORAL_* variables itself."""

    kubeconfig: str | None = None
    kube_client_qps: float = Field(default=200, gt=0)
    kube_client_burst: int = Field(default=300, gt=0)
    system_namespace: str = "kube-system"
    temporal_task_queue: str = "tenon"


class WorkerSettings(ConnectionSettings):
    linode_token: Annotated[SecretStr, AfterValidator(_token)]
    linode_url: HttpUrl = "https://api.linode.com"
    linode_api_version: Literal["v4", "v4beta"] = "v4beta"
    linode_client_timeout: float = Field(default=10, gt=0, le=120)
    cluster_name: Annotated[str, AfterValidator(_fits_in_a_tag)]
    karpenter_mode: Mode = "lke"
    cluster_endpoint: HttpUrl | None = None
    cluster_ca_bundle: str | None = None
    disable_dry_run: bool = False
    observe_only: bool = False
    nominate_pods: bool = True
    leader_election_name: str = Field(default=KARPENTER_LEASE, pattern=r"^[a-z0-9.-]+$")
    batch_idle_duration: Duration = Timing().batch_idle
    batch_max_duration: Duration = Timing().batch_max
    tenon_timing: Annotated[Timing, NoDecode, BeforeValidator(_known_waits)] = Timing()
    health_probe_host: str = "0.0.0.0"
    health_probe_port: Port = 8081
    metrics_port: Port = 8080
    disable_cluster_state_observability: bool = False
    log_level: Literal["debug", "info", "error"] = "info"
    log_output_paths: str = "stdout"

    @field_validator("cluster_endpoint", "cluster_ca_bundle")
    @classmethod
    def _joinable(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text and info.data.get("karpenter_mode") == "instance":
            (endpoint_of if info.field_name == "cluster_endpoint" else ca_hashes_of)(text)
        return text

    @property
    def named_region(self) -> str | None:
        return self.region if "region" in self.model_fields_set else None

    @property
    def timing(self) -> Timing:
        batching = {"batch_idle": self.batch_idle_duration, "batch_max": self.batch_max_duration}
        return Timing.model_validate(batching | self.tenon_timing.model_dump(exclude_unset=True))

    @property
    def linode_base_url(self) -> str:
        versioned = self.linode_url.endswith(("/v4", "/v4beta"))
        return self.linode_url if versioned else f"{self.linode_url}/{self.linode_api_version}"


SettingsT = TypeVar("SettingsT", bound=BaseSettings)


def load_settings(kind: type[SettingsT]) -> SettingsT:
    try:
        return kind()
    except ValidationError as error:
        # Not chained: pydantic's own text quotes the input, and that holds the token.
        raise UserError("; ".join(map(_explain, error.errors()))) from None


def _explain(error: ErrorDetails) -> str:
    variable, *within = map(str, error["loc"])
    variable = variable.upper()
    if error["type"] == "missing":
        return f"{variable} is not set: {_WHEN_MISSING[variable]}"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{' '.join([variable, *within])}: {message}"
