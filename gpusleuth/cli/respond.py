"""The commands `ack`, `resolve`, `silence` and `unsilence`, with which a person responds to a page."""

import getpass
import os
from collections.abc import Callable
from datetime import datetime
from typing import Annotated

import typer

from gpusleuth.cli import options
from gpusleuth.cli.output import note
from gpusleuth.views.notation import clock
from schemas.errors import UserError
from schemas.incidents import OWNERS, RETRIES, SEVERITIES, Cause

commands = typer.Typer()
IncidentIds = Annotated[list[str], typer.Argument(metavar="ID...", help="Ids, or their first characters.")]
Why = Annotated[str, typer.Option("--note", metavar="TEXT", help="Why, for the timeline.")]
Who = Annotated[str | None, typer.Option("--by", metavar="NAME", help="Instead of your login name.")]
Patterns = Annotated[list[str] | None, typer.Option(metavar="NAME", help="May be repeated, and may have *.")]


@commands.command()
def ack(
    incidents: IncidentIds,
    why: Why = "",
    by: Who = None,
    cluster: options.ClusterFilter = None,
    store: options.StoreOption = None,
    kafka: options.KafkaOption = None,
) -> None:
    """Say that you are working on an incident. PagerDuty stops escalating it."""
    from gpusleuth.actions import acknowledge_incident
    from schemas.settings import load_settings

    settings = load_settings(store=store, kafka=kafka)
    _for_each(
        incidents, "Acknowledged", lambda id: acknowledge_incident(settings, id, cluster, _who(by), why)
    )


@commands.command()
def resolve(
    incidents: IncidentIds,
    why: Why = "",
    by: Who = None,
    force: Annotated[bool, typer.Option("--force", help="Even if its GPU is still failed.")] = False,
    cluster: options.ClusterFilter = None,
    store: options.StoreOption = None,
    kafka: options.KafkaOption = None,
) -> None:
    """Call an incident over. If it happens again, that is a new one."""
    from gpusleuth.actions import StillFailedError, resolve_incident
    from schemas.settings import load_settings

    settings = load_settings(store=store, kafka=kafka)

    def resolve_one(id: str) -> str:
        try:
            resolved = resolve_incident(settings, id, cluster, _who(by), why, force)
        except StillFailedError as error:
            raise UserError(f"{error} To resolve it anyway, add --force.") from None
        if resolved.warning:
            note(resolved.warning.text, "yellow")
        return resolved.id

    _for_each(incidents, "Resolved", resolve_one)


def _for_each(incidents: list[str], done: str, act: Callable[[str], str]) -> None:
    """Acts on each incident, and reports the failures at the end.

    Some of a digest's incidents may be over already, which is no reason to leave out the others.
    """
    problems = []
    for id in dict.fromkeys(incidents):
        try:
            note(f"{done} {act(id)}.")
        except UserError as error:
            problems.append(str(error))
    if problems:
        raise UserError(" ".join(dict.fromkeys(problems)))


def _who(by: str | None) -> str:
    try:
        return by or getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return f"uid {os.getuid()}"


@commands.command()
def silence(
    ends_at: Annotated[
        datetime,
        typer.Option(
            "--until", "--for", parser=options.parse_end, metavar="TIME", help="ISO 8601, or 2h from now."
        ),
    ],
    incident: Annotated[list[str] | None, typer.Option(metavar="ID", help="Or its first characters.")] = None,
    cause: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Such as gpu_oom.")] = None,
    diagnosis: options.DiagnosisFilter = None,
    owner: options.OwnerFilter = None,
    retry: options.RetryFilter = None,
    severity: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Exactly this one.")] = None,
    cluster: Patterns = None,
    node: Patterns = None,
    namespace: Patterns = None,
    workload: Patterns = None,
    label: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Of the pods.")] = None,
    receiver: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Spare only this one.")] = None,
    why: Why = "",
    by: Who = None,
    store: options.StoreOption = None,
    kafka: options.KafkaOption = None,
) -> None:
    """Page nobody for the incidents that match every flag, until a time. It prints the silence's id."""
    from gpusleuth.actions import add_silence
    from schemas.matching import Matcher
    from schemas.settings import load_settings

    matcher = Matcher(
        incident=options.listed(incident),
        cause=tuple(options.chosen("--cause", cause, list(Cause))),
        diagnosis=options.listed(diagnosis),
        owner=tuple(options.chosen("--owner", owner, OWNERS)),
        retry=tuple(options.chosen("--retry", retry, RETRIES)),
        severity=tuple(options.chosen("--severity", severity, SEVERITIES)),
        cluster=options.listed(cluster),
        node=options.listed(node),
        namespace=options.listed(namespace),
        workload=options.listed(workload),
        labels=dict(map(_split_label, options.listed(label))),
    )
    if matcher == Matcher():
        raise UserError("Say what to silence, as with --node gpu-7. For everything, give --cluster '*'.")
    settings = load_settings(store=store, kafka=kafka)
    added = add_silence(settings, matcher, options.listed(receiver), ends_at, _who(by), why)
    note(f"Silenced {matcher} until {clock(ends_at)} UTC. To end it sooner: gpusleuth unsilence {added.id}")
    print(added.id)


def _split_label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise typer.BadParameter(f"{text!r} is not KEY=VALUE", param_hint="--label")
    return key, value


@commands.command()
def unsilence(
    id: Annotated[str, typer.Argument(metavar="ID", help="As `alerts silences` lists it.")],
    why: Why = "",
    by: Who = None,
    store: options.StoreOption = None,
    kafka: options.KafkaOption = None,
) -> None:
    """End a silence now. What it held back, and is still open, pages."""
    from gpusleuth.actions import lift_silence
    from schemas.settings import load_settings

    lift_silence(load_settings(store=store, kafka=kafka), id, _who(by), why)
    note(f"Lifted {id}.")
