"""The OpenTelemetry SDK, imported only when there is an endpoint. It exports from a thread, out of a bounded queue."""

import logging
import os
import socket
import threading
from collections.abc import Sequence
from importlib.metadata import version

import structlog
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

log = structlog.get_logger()

_LAST_EXPORT_SECONDS = 2


def start_provider(protocol: str) -> TracerProvider:
    # The SDK would log every retry and every dropped span, and quote a header that it cannot read.
    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
    provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(_Reporting(_exporter(protocol))))
    log.info("sending traces", protocol=protocol)
    return provider


def stop_provider(provider: TracerProvider) -> None:
    # The SDK's own wait for a collector that is down is 30 s, which is all the time that Kubernetes gives.
    last_export = threading.Thread(target=provider.shutdown, daemon=True)
    last_export.start()
    last_export.join(_LAST_EXPORT_SECONDS)


def _resource() -> Resource:
    given = Resource.create().attributes
    ours = {"service.version": version("tenon-autoscaler"), "host.name": socket.gethostname()}
    unnamed = str(given["service.name"]).startswith("unknown_service")
    return Resource({**ours, **given, **({"service.name": "tenon"} if unnamed else {})})


def _exporter(protocol: str) -> SpanExporter:
    if protocol != "grpc":
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        return over_http.OTLPSpanExporter()
    from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

    # The standard has the value `none`, and this exporter does not.
    for name in ("OTEL_EXPORTER_OTLP_COMPRESSION", "OTEL_EXPORTER_OTLP_TRACES_COMPRESSION"):
        if os.environ.get(name, "").strip().lower() == "none":
            del os.environ[name]
    return over_grpc.OTLPSpanExporter()


class _Reporting(SpanExporter):
    """Logs one line when the collector stops taking spans, and one when it takes them again."""

    def __init__(self, exporter: SpanExporter) -> None:
        self._exporter = exporter
        self._failing = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        try:
            result = self._exporter.export(spans)
        except Exception:  # The two transports share no narrower class.
            result = SpanExportResult.FAILURE
        failing = result is SpanExportResult.FAILURE
        if failing and not self._failing:
            log.warning("traces are being dropped", fix="check the collector, and the OTEL_EXPORTER_OTLP_* variables")
        elif self._failing and not failing:
            log.info("traces are being sent again")
        self._failing = failing
        return result

    def shutdown(self) -> None:
        self._exporter.shutdown()
