"""A local OTLP collector, a scraper, and the queries of the dashboard and the alerts."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from prometheus_client.parser import text_string_to_metric_families

MONITORING = Path(__file__).parents[2] / "charts/tenon/files/monitoring"


@dataclass(frozen=True)
class Span:
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict
    failed: bool
    service: str


class Collector:
    def __init__(self):
        self.spans, self.received, self.url = [], b"", ""

    def take(self, body):
        self.received += body
        for batch in otlp.ExportTraceServiceRequest.FromString(body).resource_spans:
            service = _plain(batch.resource.attributes)["service.name"]
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                self.spans.append(Span(span.name, *ids, _plain(span.attributes), span.status.code == 2, service))
        return b""

    def ancestry(self, span):
        """The names from the span's root down to it. Fails while a parent is missing."""
        if not span.parent:
            return [span.name]
        parents = [each for each in self.spans if (each.trace, each.id) == (span.trace, span.parent)]
        assert parents, f"{span.name} has no parent"
        return [*self.ancestry(parents[0]), span.name]


@asynccontextmanager
async def http_collector():
    collector, application = Collector(), web.Application(client_max_size=2**24)

    async def export(request):
        return web.Response(body=collector.take(await request.read()))

    application.add_routes([web.post("/v1/traces", export)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    collector.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield collector
    finally:
        await runner.cleanup()


def serve_grpc():
    """Prints its port, then each span's name. For a process of its own: gRPC does not bear its process forking."""
    import grpc

    def export(body, _):
        collector = Collector()
        collector.take(body)
        print(*(span.name for span in collector.spans), sep="\n", flush=True)
        return b""

    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    handler = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    print(server.add_insecure_port("127.0.0.1:0"), flush=True)
    server.start()
    server.wait_for_termination()


class Scrape:
    """One or more pages of metrics together, as Prometheus would hold them."""

    def __init__(self, *pages):
        self.text = "".join(pages)
        self.samples = [
            sample for page in pages for family in text_string_to_metric_families(page) for sample in family.samples
        ]

    def series(self, name, /, **labels):
        return [each for each in self.samples if each.name == name and labels.items() <= each.labels.items()]

    def sum(self, name, /, **labels):
        """None if there is no such series."""
        found = self.series(name, **labels)
        return sum(each.value for each in found) if found else None

    def lacks(self, query, legend=""):
        """What the query selects, groups by or shows that is not here."""
        missing, labels = [], set(_TARGET_LABELS)
        shown = re.findall(r"{{ *(?:\$labels\.)?(\w+) *}}", legend)
        grouped = [label for group in _GROUPING.findall(query) for label in re.findall(r"\w+", group)]
        for name, matchers in _SELECTOR.findall(_NOT_A_SELECTOR.sub(" ", _GROUPING.sub(" ", query))):
            found = self.series(name)
            for label, pattern in re.findall(r'(\w+)=~?"([^"]*)"', matchers):
                wanted = ".+" if pattern.startswith("$") else pattern
                found = [each for each in found if re.fullmatch(wanted, each.labels.get(label, ""))]
            missing += [] if found else [name + matchers]
            labels.update(label for each in found for label in each.labels)
        return missing + [f"the label {label}" for label in (*grouped, *shown) if label not in labels]


_TARGET_LABELS = ("job", "instance")
_GROUPING = re.compile(r"\b(?:by|on) \(([^)]*)\)")
_NOT_A_SELECTOR = re.compile(r"\[[^]]*\]|\b(?:and|or|unless|offset \w+)\b|\w+(?= *\()")
_SELECTOR = re.compile(r"\b([a-z]\w*)({[^}]*})?")


async def scrape(*workers):
    pages = []
    for worker in workers:
        async with aiohttp.request("GET", worker.metrics_url, raise_for_status=True) as reply:
            pages.append(await reply.text())
    return Scrape(*pages)


def monitoring_queries():
    """Each query of Tenon's own metrics, with the text that shows its labels."""
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    groups = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    groups = [group for group in groups if group["name"] != "tenon.database"]
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", ())]
    variables = [
        re.fullmatch(r"label_values\((.*), (\w+)\)", each["query"]) for each in dashboard["templating"]["list"]
    ]
    return [
        *((target["expr"], target.get("legendFormat", "")) for target in targets),
        *((variable[1], f"{{{{{variable[2]}}}}}") for variable in variables if variable),
        *((rule["expr"], str(rule["annotations"])) for group in groups for rule in group["rules"]),
    ]


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}
