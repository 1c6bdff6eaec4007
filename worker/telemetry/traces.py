"""The standard OTEL_* variables, checked here because the SDK answers a bad one with a traceback or with silence."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, PositiveInt
from pydantic_settings import BaseSettings

from activities.clients.telemetry import tracing
from worker.errors import UserError
from worker.settings import load_settings

_GRPC_PORT = 4317


def _endpoint(text: str) -> str:
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in text
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("must be a URL such as http://collector:4318")
    return text


def _headers(text: str) -> str:
    if not all(
        name.strip() and equals for name, equals, _ in (each.partition("=") for each in text.split(",") if each)
    ):
        raise ValueError("must be a list like name=value,other=value")
    return text


_Lower = BeforeValidator(lambda text: str(text).strip().lower())
_Endpoint = Annotated[str, AfterValidator(_endpoint)]
_Headers = Annotated[str, AfterValidator(_headers), Field(repr=False)]
_Protocol = Literal["grpc", "http/protobuf"]
_Compression = Annotated[Literal["gzip", "deflate", "none"], _Lower]
_Timeout = Annotated[float, Field(gt=0)]
_Sampler = Literal[
    "always_on",
    "always_off",
    "traceidratio",
    "parentbased_always_on",
    "parentbased_always_off",
    "parentbased_traceidratio",
]


class _Destination(BaseSettings):
    otel_sdk_disabled: bool = False
    otel_exporter_otlp_endpoint: _Endpoint | None = None
    otel_exporter_otlp_traces_endpoint: _Endpoint | None = None


class _Delivery(BaseSettings):
    """Variables that Tenon only validates, because the SDK reads them itself."""

    otel_traces_exporter: Annotated[Literal["otlp", "none"], _Lower] = "otlp"
    otel_exporter_otlp_protocol: _Protocol | None = None
    otel_exporter_otlp_traces_protocol: _Protocol | None = None
    otel_exporter_otlp_headers: _Headers = ""
    otel_exporter_otlp_traces_headers: _Headers = ""
    otel_exporter_otlp_compression: _Compression | None = None
    otel_exporter_otlp_traces_compression: _Compression | None = None
    otel_exporter_otlp_timeout: _Timeout | None = None
    otel_exporter_otlp_traces_timeout: _Timeout | None = None
    otel_exporter_otlp_certificate: FilePath | None = None
    otel_exporter_otlp_traces_certificate: FilePath | None = None
    otel_exporter_otlp_client_key: FilePath | None = None
    otel_exporter_otlp_traces_client_key: FilePath | None = None
    otel_exporter_otlp_client_certificate: FilePath | None = None
    otel_exporter_otlp_traces_client_certificate: FilePath | None = None
    otel_traces_sampler: Annotated[_Sampler, _Lower] | None = None
    otel_traces_sampler_arg: Annotated[float, Field(ge=0, le=1)] | None = None
    otel_bsp_schedule_delay: PositiveInt | None = None
    otel_bsp_export_timeout: PositiveInt | None = None
    otel_bsp_max_queue_size: PositiveInt | None = None
    otel_bsp_max_export_batch_size: PositiveInt | None = None


def chosen_protocol() -> str | None:
    """Returns the OTLP protocol to use, or None when no trace is to be sent."""
    # A chart renders a value that is not set as an empty string, which the SDK would take for a value.
    for name in [name for name, value in os.environ.items() if name.startswith("OTEL_") and not value.strip()]:
        del os.environ[name]
    where = load_settings(_Destination)
    endpoint = where.otel_exporter_otlp_traces_endpoint or where.otel_exporter_otlp_endpoint
    if where.otel_sdk_disabled or endpoint is None:
        return None
    how = load_settings(_Delivery)
    if how.otel_traces_exporter == "none":
        return None
    is_url = "://" in endpoint
    # SDKs disagree on the default protocol, so the port decides.
    usual = "http/protobuf" if is_url and urlsplit(endpoint).port != _GRPC_PORT else "grpc"
    protocol = how.otel_exporter_otlp_traces_protocol or how.otel_exporter_otlp_protocol or usual
    if protocol != "grpc" and not is_url:
        variable = f"OTEL_EXPORTER_OTLP_{'TRACES_' if where.otel_exporter_otlp_traces_endpoint else ''}ENDPOINT"
        raise UserError(f"{variable}: must start with http:// or https:// for the protocol {protocol}")
    return protocol


@contextmanager
def sending_traces() -> Iterator[None]:
    protocol = chosen_protocol()
    if protocol is None:
        yield
        return
    try:
        # The SDK reads some of its variables as it is imported.
        from worker.telemetry.otlp import start_provider, stop_provider

        provider = start_provider(protocol)
    except (ValueError, RuntimeError, OSError) as error:
        raise UserError(f"cannot send traces ({error}); check the OTEL_* variables") from None
    tracing.install(provider.get_tracer("tenon"))
    try:
        yield
    finally:
        tracing.install(None)
        stop_provider(provider)
