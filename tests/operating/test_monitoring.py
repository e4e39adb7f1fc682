"""The dashboard, the alert rules and the manual name only the metrics and labels that a gateway has."""

import json
import re
from collections import defaultdict

import yaml

from tests.support.manual import read
from tests.support.metrics import samples
from tests.support.ports import free_port

FROM_PROMETHEUS = {"job", "instance"}
FUNCTIONS = {"sum", "min", "max", "rate", "increase", "histogram_quantile", "label_values", "and"}


def queries():
    """Each query, with the text that shows its labels."""
    dashboard = json.loads(read("monitoring/grafana-dashboard.json"))
    for variable in dashboard["templating"]["list"][1:]:
        yield re.sub(r", \w+\)$", ")", variable["query"]), ""
    for panel in dashboard["panels"]:
        yield from ((target["expr"], target["legendFormat"]) for target in panel.get("targets", ()))
    for rule in yaml.safe_load(read("monitoring/alerts.yaml"))["groups"][0]["rules"]:
        yield rule["expr"], rule["annotations"]["summary"]


async def test_every_metric_and_label_that_is_named_exists(start_gateway):
    webhook = {"url": f"http://127.0.0.1:{free_port()}", "secret": "whsec_" + "QUJD" * 8}
    served = defaultdict(set, up=set())
    for sample in await samples(start_gateway({"webhooks": [webhook]})):
        served[sample.name] |= sample.labels.items()

    used = set()
    for query, text in queries():
        bare = re.sub(r"\{.*?\}|\[.*?\]|by \(.*?\)", " ", query)
        names = set(re.findall(r"[a-z_]\w*", bare)) - FUNCTIONS
        assert names and names <= served.keys(), query
        used |= names
        pairs = {pair for name in names for pair in served[name]}
        matched = re.findall(r'(\w+)[=!]~?"(.*?)"', query)
        assert {pair for pair in matched if pair[0] not in FROM_PROMETHEUS} <= pairs, query
        labels = FROM_PROMETHEUS | {label for label, _ in pairs}
        grouped = set(re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))))
        assert grouped <= labels, query
        assert set(re.findall(r"\{\{(?: \$labels\.)?(\w+)", text)) <= (grouped or labels), text

    def families(names):
        return {re.sub(r"_(bucket|count|sum)$", "", name) for name in names if name.startswith("turngate_")}

    documented = re.findall(r"^\| `(turngate_\w+)`", read("docs/guides/monitoring.md"), re.M)
    assert families(used) == families(served) == set(documented)
