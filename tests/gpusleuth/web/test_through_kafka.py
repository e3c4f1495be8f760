"""The pages as a fleet has them: actions go to Kafka, and come back through a worker and the sinks."""

import json
from datetime import UTC, datetime

import pytest

from benchmarks.rig import until
from sinks.kafka import Publisher
from tests.examples import xid
from tests.gpusleuth.web.rig import TOKENS, client, form_of, serving, words
from tests.services.roles import GPUSLEUTH
from tests.sinks.alerts import servers


@pytest.mark.usefixtures("store", "topics")
def test_a_silence_holds_a_webhook_back_until_it_is_lifted_and_actions_come_back(settings, start, serve):
    hook = serve(servers.webhook)
    start(*GPUSLEUTH, "correlate")
    start(*GPUSLEUTH, "sink", "clickhouse")
    receivers = json.dumps([servers.receiver("webhook", hook)])
    start(*GPUSLEUTH, "sink", "alerts", GPUSLEUTH_RECEIVERS=receivers, GPUSLEUTH_ALERTS__SETTLE="100ms")

    with serving(settings.store, settings, tokens=TOKENS) as site, client(site, "operator") as browser:

        def tap_twice(page, form, **fields):
            address = form_of(browser.get(page), form)
            assert [browser.post(address, data=fields).status_code for _ in range(2)] == [303, 303]

        def comes_to_say(page, text):
            return until(lambda: text in (said := words(browser.get(page))) and said)

        tap_twice("/silences", "silences", node="gpu-7", until="1h", note="Firmware")
        with Publisher(settings) as publisher:
            publisher.add_events(
                [xid(node, node=node, time=datetime.now(UTC)) for node in ("gpu-7", "gpu-8")]
            )
        until(lambda: hook.accepted)
        [held] = until(lambda: browser.get("/api/v1/incidents?node=gpu-7").json())
        page = f"/incidents/{held['id']}"
        comes_to_say(f"{page}/history", "Did not tell webhook")
        assert [each["node"] for each in hook.accepted] == ["gpu-8"]

        assert "In force 1 " in comes_to_say("/silences", "Firmware")
        tap_twice("/silences", "lift", note="Flashed")
        until(lambda: hook.accepted[-1]["node"] == "gpu-7")

        tap_twice(f"{page}/verdict", "acknowledge", note="Reseating it")
        comes_to_say(f"{page}/verdict", "Acknowledged by operator")
        tap_twice(f"{page}/verdict", "resolve", note="Replaced", force="true")
        until(lambda: hook.accepted[-1]["state"] == "resolved")
        history = comes_to_say(f"{page}/history", "Told webhook (resolved)")
    assert [history.count(f": {each}") for each in ("Firmware", "Flashed", "Reseating it", "Replaced")] == [
        1
    ] * 4
    assert [each["type"] for each in hook.accepted] == ["incident.opened"] * 2 + ["incident.resolved"]
