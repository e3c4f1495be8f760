"""Puts the kernel's lines about file servers together, into the times in which the node got no answer."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from schemas.events import Event
from schemas.events.kernel import KernelError, KernelLogRead
from schemas.events.nodes import NodeDeleted
from streams.catalog import EntryMatch
from streams.engine.conclusions import Termination
from streams.stages.common.file_servers import (
    Server,
    server_named_by,
)
from streams.stages.node.recovery import reboots
from streams.stages.node.state import NodeState

# NFS waits for three minutes before it says anything, and stale files fail for a while after it is back.
LAG = timedelta(minutes=5)

_LOST = "kernel.file-server-lost"
_Line = tuple[KernelError, EntryMatch]


@dataclass(eq=False)
class ServerOutage:
    """The lines about one server, from the first until `ended_at`.

    It `is_down` if they are more than warnings, `is_waiting` if a request goes on trying, and `answered` if
    the server came back.
    """

    server: Server
    lines: list[_Line]
    ended_at: datetime | None = None
    is_down: bool = False
    is_waiting: bool = False
    answered: bool = False
    other_events: list[Event] = field(default_factory=list)
    harmed: list[Termination] = field(default_factory=list)

    @property
    def time(self) -> datetime:
        return self.lines[0][0].time

    @property
    def until(self) -> datetime:
        return self.lines[-1][0].until

    def take(self, part: "ServerOutage") -> None:
        """Adds another target's lines. The outage lasts until all that were down have answered."""
        if part.is_down and self.is_down:
            self.ended_at = part.ended_at and self.ended_at and max(part.ended_at, self.ended_at)
            self.answered &= part.answered
        elif part.is_down:
            self.ended_at, self.answered, self.is_down = part.ended_at, part.answered, True
        self.lines += part.lines
        self.other_events += part.other_events

    def covers(self, time: datetime, before: timedelta, after: timedelta) -> bool:
        return self.time - before <= time and (self.ended_at is None or time <= self.ended_at + after)


def server_outages(node: NodeState) -> list[ServerOutage]:
    return _joined(sorted(_of_each_target(node), key=lambda each: (each.time, each.lines[0][0].id)), node)


def fails_requests(line: KernelError, match: EntryMatch) -> bool:
    """Whether programs get an error, as on a soft mount or after an eviction, and do not only wait."""
    return "timed out" in line.text if match.entry.id == _LOST else match.entry.role != "warning"


def _server_lines(node: NodeState) -> Iterator[tuple[KernelError, Server, EntryMatch | None]]:
    """Finds the lines that name a server. One with no match is the server's answer."""
    for line in node.of(KernelError):
        if server := Server.of(node.catalog.entries[_LOST].find_end(line.text) or {}):
            yield line, server, None
        elif (match := node.catalog.match("kernel", line.text)) and (server := server_named_by(match)):
            yield line, server, match


def _of_each_target(node: NodeState) -> Iterator[ServerOutage]:
    """Follows each server, and each of Lustre's targets, from its first error to its answer."""
    going_on: dict[Server, ServerOutage] = {}
    seen: set[Server] = set()
    # An answer counts from its last repeat. A log may give only seconds, so of equal times it comes last.
    lines = sorted(_server_lines(node), key=lambda each: (each[0].time, 0) if each[2] else (each[0].until, 1))
    for line, server, match in lines:
        outage = going_on.get(server)
        end = _end_without_answer(outage, node) if outage else None
        # Silence ends an outage only if no answer follows it.
        if end and end[0] < line.time and (match or not isinstance(end[1], KernelLogRead)):
            yield _closed(going_on.pop(server), node)
        if match is None:
            # Lustre skips similar lines, so it may report one target as lost and only another as back.
            meant = [server] if server in seen else [each for each in going_on if each.name == server.name]
            for each in (each for each in meant if each in going_on and line.until >= going_on[each].until):
                outage = going_on.pop(each)
                outage.ended_at, outage.answered = line.until, True
                outage.other_events.append(line)
                yield outage
        else:
            outage = going_on.setdefault(server, ServerOutage(server, []))
            outage.lines.append((line, match))
            seen.add(server)
            outage.is_down |= match.entry.role != "warning" and not server.only_manages
            outage.is_waiting |= match.entry.id == _LOST and not fails_requests(line, match)
    yield from (_closed(each, node) for each in going_on.values())


def _closed(outage: ServerOutage, node: NodeState) -> ServerOutage:
    if end := _end_without_answer(outage, node):
        outage.ended_at = end[0]
        outage.other_events += [] if isinstance(end[1], KernelLogRead) else [end[1]]
    return outage


def _end_without_answer(outage: ServerOutage, node: NodeState) -> tuple[datetime, Event] | None:
    """Finds a reboot, the node's deletion, or a kernel log that stays silent for long enough.

    The kernel logs an answer only for a request that still waits, and not for one that timed out or whose
    process was killed.
    """
    silent_at = outage.until + (node.settings.horizon if outage.is_waiting else node.settings.quiet)
    ends: list[tuple[datetime, Event]] = [
        (each.time, each) for each in (*reboots(node), *node.of(NodeDeleted)) if each.time > outage.until
    ]
    ends += [(silent_at, each) for each in node.of(KernelLogRead) if each.until >= silent_at]
    return min(ends, key=lambda each: each[0], default=None)


def _joined(targets: list[ServerOutage], node: NodeState) -> list[ServerOutage]:
    """Joins the targets of one file system, its management server, and outages that follow at once."""
    outages: list[ServerOutage] = []
    slack = node.settings.cause_after
    for part in sorted(targets, key=lambda each: each.server.only_manages):
        meanwhile = (each for each in reversed(outages) if each.covers(part.time, LAG, slack))
        outage = next((each for each in meanwhile if _is_part_of(part.server, each.server)), None)
        if outage is None:
            outages.append(part)
        else:
            outage.take(part)
    for outage in outages:
        outage.lines.sort(key=lambda each: (each[0].time, each[0].id))
    return outages


def _is_part_of(part: Server, whole: Server) -> bool:
    return part.may_be(whole) or (part.only_manages and bool(whole.target))
