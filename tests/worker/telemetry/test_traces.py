import os
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from activities.clients.telemetry import tracing
from activities.clients.telemetry.tracing import Lineage, lineage_of
from activities.contract import ClaimRef
from domain.apis import names
from domain.apis.decision import Decision, Member
from tests.support.objects import claim, opened
from worker.errors import UserError
from worker.telemetry.traces import chosen_protocol, sending_traces

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
PROTOCOL = "OTEL_EXPORTER_OTLP_PROTOCOL"
SEND_SPANS = """
import sys
from activities.clients.telemetry import tracing
from worker.telemetry.logs import configure_logs
from worker.telemetry.traces import sending_traces
configure_logs("info", "stdout")
with sending_traces():
    for _ in range(int(sys.argv[1])):
        with tracing.step("a step", {}, matters=True):
            pass
print([name for name in ("opentelemetry.exporter", "opentelemetry.sdk.trace") if name in sys.modules])
"""


def send_spans(count, **settings):
    command = [sys.executable, "-c", SEND_SPANS, str(count)]
    done = subprocess.run(command, env={**os.environ, **settings}, capture_output=True, text=True, check=True)
    return (done.stdout + done.stderr).splitlines()


@pytest.mark.parametrize(
    ("settings", "protocol"),
    [
        ({}, None),
        ({ENDPOINT: "", PROTOCOL: "anything"}, None),
        ({ENDPOINT: "http://127.0.0.1:4318", "OTEL_SDK_DISABLED": "true"}, None),
        ({ENDPOINT: "http://127.0.0.1:4318", "OTEL_TRACES_EXPORTER": "none"}, None),
        ({ENDPOINT: "http://127.0.0.1:4318", PROTOCOL: ""}, "http/protobuf"),
        ({ENDPOINT: "http://127.0.0.1:4317"}, "grpc"),
        ({ENDPOINT: "127.0.0.1:9"}, "grpc"),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "https://127.0.0.1", PROTOCOL: "grpc"}, "grpc"),
    ],
)
def test_the_protocol_is_the_one_named_or_else_the_ports(monkeypatch, settings, protocol):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert chosen_protocol() == protocol


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        (ENDPOINT, "http://127.0.0.1:port", "must be a URL"),
        (ENDPOINT, "127.0.0.1:4318", "must start with http://"),
        (PROTOCOL, "http/json", "'grpc' or 'http/protobuf'"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer hunter2", "name=value"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "5s", "number"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "no-such.pem", "file"),
        ("OTEL_TRACES_SAMPLER_ARG", "10", "less than or equal to 1"),
        ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "many", "integer"),
    ],
)
def test_a_bad_value_is_named_in_one_line(monkeypatch, name, value, words):
    for each in {ENDPOINT: "http://127.0.0.1:4318", PROTOCOL: "http/protobuf", name: value}.items():
        monkeypatch.setenv(*each)
    with pytest.raises(UserError) as refused, sending_traces():
        pass
    assert name in str(refused.value)
    assert words in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_without_an_endpoint_nothing_is_loaded_or_carried():
    assert send_spans(1) == ["[]"]
    with tracing.step("a step", {}) as ids:
        assert (ids, tracing.hand_on()) == ({}, "")


def test_spans_arrive_by_grpc():
    command = [sys.executable, "-c", "from tests.support.telemetry import serve_grpc; serve_grpc()"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as collector:
        try:
            send_spans(1, **{ENDPOINT: f"http://127.0.0.1:{int(collector.stdout.readline())}", PROTOCOL: "grpc"})
        finally:
            collector.kill()
        assert collector.stdout.read() == "a step\n"


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_a_collector_that_never_answers_holds_up_neither_steps_nor_the_exit(protocol):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        # Longer than the test is given, so that any wait for an export fails it.
        settings = {ENDPOINT: f"http://127.0.0.1:{silent.getsockname()[1]}", "OTEL_EXPORTER_OTLP_TIMEOUT": "1000"}
        # More than the queue holds.
        started, _ = send_spans(4000, **settings, **{PROTOCOL: protocol})
    assert "sending traces" in started


def test_a_collector_that_refuses_is_one_line():
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        settings = {ENDPOINT: f"http://127.0.0.1:{refusing.getsockname()[1]}", "OTEL_EXPORTER_OTLP_TIMEOUT": "0.1"}
        _, dropped, _ = send_spans(2000, **settings)
    assert "traces are being dropped" in dropped


def test_a_trace_ends_when_the_node_is_ready_and_after_an_hour_in_any_case():
    now, ref = datetime.now(UTC), ClaimRef(name="a", uid="uid-a", trace="launch")
    young, earlier = claim("a", meta={"creationTimestamp": now}), now - timedelta(hours=1)

    def leaving(decided_at):
        member = Member(claim="a", node_pool="default", plan="g6-standard-4", hourly_price=1)
        decision = Decision(id="one", reason="Empty", decided_at=decided_at, candidates=(member,))
        return opened(claim("a", meta={"annotations": {**decision.to_annotation(), names.TRACE: "removal"}}))[0]

    assert lineage_of(ref, {}) == lineage_of(ref, {"a": young}) == Lineage("launch", matters=True)
    assert lineage_of(ref, {"a": leaving(now)}) == Lineage("removal")
    for later in (opened(young)[0], claim("a", meta={"creationTimestamp": earlier}), leaving(earlier)):
        assert lineage_of(ref, {"a": later}) == Lineage()
