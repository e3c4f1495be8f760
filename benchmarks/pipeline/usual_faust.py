"""Runs the stages on Faust as its manual has it: an event in each record, and a table write for each event.

In its favour, it codes with msgspec, never reads its table back, and writes nothing for an event that
is no evidence. Nor does it write the fleet stage's state, which is too large for one record.
"""

import asyncio
import sys
from datetime import UTC, datetime
from typing import Any

import faust
import msgspec
from msgspec.structs import replace

from benchmarks.pipeline import snapshot
from schemas.correlation import Correlation
from schemas.events import Event
from schemas.incidents import Incident, split
from schemas.wire import pack
from streams.engine.correlator import Correlator
from streams.engine.state import Revision
from streams.stages.pipeline import STAGES


async def main(snapshot_path: str, partitions: str) -> None:
    correlator = Correlator(Correlation(), STAGES)
    states = snapshot.load_snapshot(snapshot_path).values()
    correlator.restore(each for state in states for each in snapshot.decode_state(state))
    del states
    decode = msgspec.json.Decoder(Revision).decode

    app = faust.App(
        f"{snapshot.PREFIX}.correlate",
        broker=f"kafka://{snapshot.BROKERS}",
        value_serializer="raw",
        key_serializer="raw",
        producer_compression_type="lz4",
        topic_partitions=int(partitions),
        web_enabled=False,
    )
    facts, incidents = (
        app.topic(f"{snapshot.PREFIX}.{each}") for each in (snapshot.FACTS, snapshot.INCIDENTS)
    )
    table = app.Table("state", key_type=bytes, value_type=bytes)

    async def correlate(stream: Any) -> None:
        async for name, value in stream.items():
            revision = decode(value)
            step = correlator.add([revision], datetime.now(UTC))
            is_a_fact = not isinstance(revision.fact, Event) or revision.fact.is_evidence
            if is_a_fact and revision.key.stage != "fleet":
                table[name] = snapshot.encode_state(correlator.entries(revision.key))
            for output in step.outputs:
                if isinstance(output.fact, Incident):
                    for record in pack(split(replace(output.fact, version=output.version))):
                        await incidents.send(key=b"default", value=record)
                else:
                    await facts.send(
                        key=snapshot.name_of(output.key).encode(), value=msgspec.json.encode(output)
                    )

    app.agent(facts, name="correlate")(correlate)
    await app.start()
    await app.tables.wait_until_recovery_completed()
    print("Correlating", flush=True)
    await app.wait_until_stopped()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
