"""A gateway's metrics, read with Prometheus's own parser."""

from prometheus_client.parser import text_string_to_metric_families


async def samples(gateway):
    response = await gateway.request("GET", "/metrics")
    assert response.status_code == 200, response.text
    return [sample for family in text_string_to_metric_families(response.text) for sample in family.samples]


async def metric(gateway, name, **labels):
    """The sum of the samples of that name that have those labels."""
    found = await samples(gateway)
    return sum(s.value for s in found if s.name == name and labels.items() <= s.labels.items())
