"""Shows a person's note with the line breaks that they typed."""

from gpusleuth.queries.timeline import Moment
from schemas.events.actions import Action, Silence


def as_written(moment: Moment) -> str:
    """Returns the moment's message, which ends in its note on one line, with the note's own lines."""
    event, message = moment.event, moment.fact.message
    if not isinstance(event, Action):
        return message
    note = event.lifted_note if isinstance(event, Silence) and moment.kind == "silence_lifted" else event.note
    start = message.removesuffix(" ".join(note.split()))
    return message if start == message else start + note.strip()
