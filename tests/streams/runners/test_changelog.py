"""A partition's state, on a real broker."""

from datetime import UTC, datetime

import pytest

from schemas.errors import UserError
from schemas.topics import Topic
from sinks.kafka.fencing import state_writer
from streams.engine.state import Key, Revision, Slot, StoredRevision
from streams.runners.kafka.changelog import Changelog, Saved
from tests.formats.readers import entries_of
from tests.services.topics import produce
from tests.streams.runners.toy import event

pytestmark = [pytest.mark.kafka, pytest.mark.usefixtures("topics")]

A, B = (Key("default", f"pod/ml/{pod}") for pod in "ab")
SLOT = Slot(*B, "id")
ENTRY = StoredRevision(Revision.of(event("a", "fire")), datetime(2026, 11, 3, tzinfo=UTC))


def test_the_next_owner_reads_what_is_left_and_shuts_out_the_last(settings):
    first = Changelog(settings, 0, state_writer)
    assert first.read() == Saved()
    first.write({(A, 0): b"a", (B, 1): b"second", (B, 0): b"first"}, unsent=[SLOT._replace(id="sent")])
    many = [SLOT._replace(id=f"{number:01000}") for number in range(1200)]
    first.write({(A, 0): None}, unsent=many)

    second = Changelog(settings, 0, state_writer)
    with pytest.raises(UserError, match="Another worker has taken over partition 0"):
        first.write({(B, 1): None})
    assert second.read() == Saved({B: [b"first", b"second"]}, many)
    second.write({})
    assert second.read().unsent == []


def test_state_that_lacks_its_beginning_is_refused_until_it_begins_anew(settings):
    produce(settings, Topic.STATE, b"{}", key=b'["default","pod/ml/a","id",""]', partition=0)
    changelog = Changelog(settings, 0, state_writer)
    with pytest.raises(UserError, match="correlate --rebuild"):
        changelog.read()

    changelog.begin_with({SLOT: ENTRY})
    assert entries_of(changelog.read()) == [(SLOT, ENTRY)]
