"""Each alert leads to its entry in the runbook, and the database's alert watches the release's own volume."""

import re

from tests.support.chart import ROOT, named, of_kind

RUNBOOK = "docs/guides/runbook.md"
VOLUME = "TenonDatabaseVolumeFilling"


def alerts(objects):
    [rules] = of_kind(objects, "PrometheusRule")
    return {rule["alert"]: rule for group in rules["spec"]["groups"] for rule in group["rules"]}


def test_every_alert_links_to_its_own_entry_in_the_runbook(render):
    headings = re.findall(r"^## (.*)", (ROOT / RUNBOOK).read_text(), re.MULTILINE)
    hosted = "https://wiki.example/tenon?page=runbook"

    for url, values in ((RUNBOOK, {}), (hosted, {"runbookUrl": hosted})):
        found = alerts(render({"prometheusRule": {"enabled": True, **values}}))
        links = {name: rule["annotations"]["runbook_url"] for name, rule in found.items()}
        assert links == {heading: f"{url}#{heading.lower()}" for heading in headings}


def test_the_volumes_alert_names_the_releases_claim_and_needs_the_bundled_database(render):
    on = {"prometheusRule": {"enabled": True}}
    objects = render(on, release="blue", namespace="ops")

    [template] = named(objects, "StatefulSet", "blue-tenon-postgresql")["spec"]["volumeClaimTemplates"]
    claim = f"{template['metadata']['name']}-blue-tenon-postgresql-0"
    assert f'{{namespace="ops",persistentvolumeclaim="{claim}"}}' in alerts(objects)[VOLUME]["expr"]
    external = render({**on, "temporal": {"enabled": False, "external": {"address": "temporal.example:7233"}}})
    assert alerts(objects).keys() - alerts(external).keys() == {VOLUME}
