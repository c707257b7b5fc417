import subprocess

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import handful
from handful.wire.published import Reference
from handful_serving.published.tally import MOST_LABELS, Tally
from tests import toy
from tests.live_server import ROOT
from tests.serving.published.tools import OTHERS, TARGETS


def samples(tally):
    families = text_string_to_metric_families(tally.exposition(lambda name: True))
    return [sample for family in families for sample in family.samples]


def test_each_version_has_its_labels_confidence_unknown_and_latency(server, client, name):
    client.publish(name, toy.support())
    client.publish(name, OTHERS)
    images = [*TARGETS, toy.png("yellow", 5), toy.png("red", 5), b"unreadable"]
    result = client.classifier(name, 1).predict(images, on_error="skip")
    with pytest.raises(handful.ImageError):
        client.classifier(name).predict(b"unreadable")

    def metric(kind, version=1, **labels):
        return server.metric(f"handful_classifier_{kind}", classifier=name, version=str(version), **labels)

    assert [metric("predictions_total", label=each) for each in toy.CLASSES] == list(
        map(result.labels.count, toy.CLASSES)
    )
    assert metric("unknown_total") == (result.unknown > 0.5).sum() > 0
    assert metric("confidence_sum") == pytest.approx(np.nansum(result.confidence))
    assert metric("confidence_bucket", le="0.99") == (result.confidence <= 0.99).sum()
    assert [metric("confidence_count"), metric("seconds_count"), metric("errors_total", code="skipped")] == [8, 1, 1]
    assert [metric("predictions_total", 2), metric("errors_total", 2, code="bad_image")] == [0, 1]
    assert server.metric("bentoml_service_request_total", endpoint="/classifiers/{name}/predict") >= 2


def test_names_that_are_made_up_or_removed_have_no_series(http, client, name):
    client.publish(name, toy.support())
    client.classifier(name).predict(TARGETS)
    for made_up in ("made-up", f"{name}@7777777"):
        assert http.post(f"/classifiers/{made_up}/predict", content=TARGETS[0]).status_code == 404
    assert not any(each in http.get("/metrics").text for each in ("made-up", '"7777777"'))
    client.unpublish(name)
    assert name not in http.get("/metrics").text


def test_workers_share_a_bounded_number_of_series(tmp_path, toy_model):
    labels = [f'"{number}\n\\' + "x" * 200 for number in range(70)]
    images = [toy.png("red", seed) for seed in range(70)]
    result = toy_model.adapt_and_predict(images, images, labels=labels)
    first, second = (Tally(tmp_path / "tally.sqlite", most_versions=3) for _ in range(2))
    for version in range(2, 12):
        first.count(Reference("busy", 1), result, 0.1)
        second.count(Reference("busy", 1), result, 0.1)
        second.count(Reference("changing", version), result, 0.1)
    counts = [each for each in samples(first) if each.name == "handful_classifier_predictions_total"]
    assert {each.labels["version"] for each in counts} == {"1", "10", "11"}
    assert len(counts) == 3 * (MOST_LABELS + 1)
    assert sum(each.value for each in counts if each.labels["classifier"] == "busy") == 20 * 70


@pytest.mark.programs
def test_promtool_accepts_the_metrics_and_the_alerts_fire_when_they_should(http, client, name):
    client.publish(name, toy.support())
    client.classifier(name).predict([*TARGETS, b""], on_error="skip")
    ours = [line for line in http.get("/metrics").text.splitlines(True) if "handful_" in line.partition("{")[0]]
    subprocess.run(["promtool", "check", "metrics"], input="".join(ours), text=True, check=True)
    subprocess.run(["promtool", "test", "rules", "alerts_test.yml"], cwd=ROOT / "tests/serving/published", check=True)
    rules = (ROOT / "examples/serving/alerts.yml").read_text()
    used = {
        word.partition("[")[0].partition("{")[0]
        for word in rules.replace("(", " ").split()
        if word.startswith("handful_")
    }
    assert used and used <= {line.replace("{", " ").split()[0] for line in ours}
