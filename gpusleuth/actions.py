"""Records what a person does: acknowledges or resolves an incident, or silences pages.

An action may come with a `key`, which is the same each time that one request is sent. It then happens once.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from gpusleuth.queries.incidents import find_incident, find_survivor
from gpusleuth.queries.repairs import RepairWarning, repair_warning
from gpusleuth.queries.silences import find_silences
from gpusleuth.replay.ingest import ingest
from schemas.errors import NotFoundError, UserError
from schemas.events.actions import LONGEST_NOTE, Acknowledgement, IncidentAction, Resolution, Silence
from schemas.facts import digest
from schemas.incidents import Incident
from schemas.matching import Matcher
from schemas.settings import Settings
from schemas.topics import LONGEST_SILENCE
from sinks.clickhouse import existing_store
from sinks.kafka import Publisher


class StillFailedError(UserError):
    """The GPU has not recovered, and the person has not said that they know."""


class ResolveResult(NamedTuple):
    """The whole id of a resolved incident, and a warning if its GPU has not been seen to recover."""

    id: str
    warning: RepairWarning | None


def resolve_incident(
    settings: Settings,
    id_prefix: str,
    cluster: str | None,
    by: str,
    note: str,
    force: bool = False,
    key: str = "",
) -> ResolveResult:
    """Resolves an incident. While its GPU is known to be failed it needs `force`, as paging then stops."""
    incident = _stored_incident(settings, id_prefix, cluster)
    resolution = _action(Resolution, incident, by, note, key)
    if any(each.event == resolution.id for each in incident.evidence):
        return ResolveResult(incident.id, None)
    _require_open(incident)
    warning = repair_warning(incident, resolution.time)
    if warning and warning.is_current and not force:
        raise StillFailedError(f"{incident.id} stays open. {warning.text}")
    _act(resolution, settings)
    return ResolveResult(incident.id, warning)


def acknowledge_incident(
    settings: Settings, id_prefix: str, cluster: str | None, by: str, note: str, key: str = ""
) -> str:
    """Acknowledges an incident, and returns its whole id."""
    incident = _stored_incident(settings, id_prefix, cluster)
    _require_open(incident)
    _act(_action(Acknowledgement, incident, by, note, key), settings)
    return incident.id


def _stored_incident(settings: Settings, id_prefix: str, cluster: str | None) -> Incident:
    with existing_store(settings) as store:
        return find_incident(store, id_prefix, cluster)


def _require_open(incident: Incident) -> None:
    if incident.state != "open":
        successor = f" into {incident.merged_into}" if incident.merged_into else ""
        raise UserError(f"{incident.id} is already {incident.state}{successor}.")


def _action(kind: type[IncidentAction], incident: Incident, by: str, note: str, key: str) -> IncidentAction:
    now = datetime.now(UTC)
    return kind(
        id=digest(incident.cluster, incident.id, kind.__name__, by, key or now),
        cluster=incident.cluster,
        time=now,
        incident=incident.id,
        about=incident.subject,
        by=_storable(by),
        note=_storable(note),
    )


def _act(action: IncidentAction, settings: Settings) -> None:
    ingest([action], settings.model_copy(update={"cluster": action.cluster}))


def add_silence(
    settings: Settings,
    matcher: Matcher,
    receivers: Sequence[str],
    ends_at: datetime,
    by: str,
    note: str,
    key: str = "",
) -> Silence:
    now = datetime.now(UTC)
    if not now < ends_at <= now + LONGEST_SILENCE:
        raise UserError(f"A silence must end in the future, and within {LONGEST_SILENCE.days} days.")
    known = [receiver.name for receiver in settings.receivers]
    if unknown := [name for name in receivers if known and name not in known]:
        raise UserError(f"No receiver is named {unknown[0]!r}. There are: {', '.join(known)}.")
    if matcher.incident:
        with existing_store(settings) as store:
            whole_ids = tuple(find_survivor(store, prefix, None).id for prefix in matcher.incident)
        matcher = replace(matcher, incident=whole_ids)
    id = digest(matcher, by, key or now, size=4)
    if key and (earlier := _stored_silence(settings, id)):
        if earlier.end > now:
            return earlier
        id = digest(id, now, size=4)  # It has ended, so this is not a repeat.
    silence = Silence(
        id=id,
        cluster=settings.cluster,
        time=now,
        matcher=matcher,
        receivers=tuple(receivers),
        ends_at=ends_at,
        by=_storable(by),
        note=_storable(note),
    )
    _publish(silence, settings)
    return silence


def lift_silence(settings: Settings, id: str, by: str, note: str, key: str = "") -> None:
    now, by, note = datetime.now(UTC), _storable(by), _storable(note)
    silence = _stored_silence(settings, id.lower())
    if key and silence and (silence.lifted_by, silence.lifted_note) == (by, note):
        return
    if silence is None or silence.end <= now:
        raise NotFoundError(f"No silence in force has the id {id!r}. `gpusleuth alerts silences` lists them.")
    _publish(replace(silence, lifted_at=now, lifted_by=by, lifted_note=note), settings)


def _stored_silence(settings: Settings, id: str) -> Silence | None:
    with existing_store(settings) as store:
        return next((each for each in find_silences(store) if each.id == id), None)


def _publish(silence: Silence, settings: Settings) -> None:
    with Publisher(settings) if settings.kafka else existing_store(settings) as destination:
        destination.add_events([silence])


def _storable(text: str) -> str:
    if len(text) > LONGEST_NOTE:
        raise UserError(f"A note or a name may have {LONGEST_NOTE:,} characters, and this has {len(text):,}.")
    return text.encode(errors="replace").decode()
