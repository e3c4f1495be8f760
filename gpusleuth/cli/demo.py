"""The command `demo`, which simulates a fleet's failures, imports them and suggests what to run next."""

import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from platformdirs import user_data_dir

import gpusleuth
from gpusleuth.cli import options
from gpusleuth.cli.incident_views import print_incidents
from gpusleuth.cli.output import Format, console, note, plain
from gpusleuth.views.notation import SHORT_ID
from schemas.errors import UserError
from schemas.incidents import CONDITIONS, Incident
from schemas.text import counted

if TYPE_CHECKING:
    from schemas.settings import Settings

commands = typer.Typer()

# A fixed day gives the same events every time, so a second demo adds nothing to its store.
_DAY_ENDS = datetime(2026, 11, 3, 10, tzinfo=UTC)
_REPORTS = {
    "incidents --state open": "what is still wrong",
    "cost --by label:team": "who pays, by a simulated bill",
    "cost --by cause": "which failures cost the most",
    "goodput --by label:team": "how much GPU time was productive",
    "idle": "who holds GPUs without using them",
    "capacity --waiting": "why pods wait beside free GPUs",
    "advise": "what would save money, and how often to checkpoint",
    "sharing": "who suffered from a neighbour",
    "health": "which cards to replace, drain or reset",
    "health --nodes": "which nodes keep failing",
    "report --by label:team": "the month, as a file to mail",
}


@commands.command()
def demo(
    store: Annotated[
        str | None, typer.Option(metavar="FOLDER|URL", help="Instead of the demo's own.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Varies the fleet's names and timings.")] = 1,
    files: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the simulated files here.")
    ] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Then serve the pages, until Ctrl-C.")] = False,
    host: options.HostOption = None,
    port: options.PortOption = None,
) -> None:
    """Simulate a fleet's bad day, and find out what happened."""
    from schemas.settings import Settings, load_settings

    # Another release may simulate another day under the same names.
    store = store or str(Path(user_data_dir("gpusleuth"), f"demo-{gpusleuth.__version__}-{seed}"))
    settings = Settings.model_construct(store=store, cluster="simulated")
    if files and files.exists() and (files.is_file() or any(files.iterdir())):
        raise UserError(f"{files} is not an empty folder.")
    if not serve:
        if host or port is not None:
            raise UserError("--host and --port go with --serve.")
        _simulate(settings, seed, files)
        return
    from gpusleuth.web.server import open_site, run_site

    settings = settings.model_copy(update={"web": load_settings(web={"host": host, "port": port}).web})
    with open_site(settings) as site:
        _simulate(settings, seed, files)
        console().print(plain(f"Open {site.url} in a browser. Ctrl-C stops it.", "bold"))
        run_site(site, settings)


def _simulate(settings: "Settings", seed: int, files: Path | None) -> None:
    from collectors.files.source import Hints
    from gpusleuth.cli.import_files import import_files
    from gpusleuth.simulator import write_fleet

    note("Simulating two hours of a GPU fleet: kernel logs, Kubernetes, DCGM metrics, Spark logs and a bill.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = files or Path(scratch)
        write_fleet(folder, seed=seed, end=_DAY_ENDS)
        found = import_files([folder], Hints(settings.cluster), settings, brief=True)
    failures = [each for each in found if each.cause not in CONDITIONS]
    print_incidents(failures, Format.TABLE)
    causes = counted(len({each.cause for each in failures}), "cause")
    conditions = counted(len(found) - len(failures), "condition")
    summary = f"{counted(len(failures), 'incident')} of {causes}, and {conditions}, all simulated. Try next:"
    for line in ("", summary, *_suggestions(settings, failures)):
        console().print(plain(line), soft_wrap=True)


def _suggestions(settings: "Settings", failures: Sequence[Incident]) -> Iterator[str]:
    worst = max(failures, key=lambda each: (each.severity == "critical", len(each.spark), len(each.pods)))
    suggested = {f"timeline {worst.id[:SHORT_ID]}": "one incident, event by event"} | _REPORTS
    program = "gpusleuth" if sys.argv[0].endswith("__main__.py") else shlex.quote(sys.argv[0])
    width = max(map(len, suggested))
    suggested[f"tune {_slow_app(settings)}"] = "why a Spark job was slow"
    yield f"  export GPUSLEUTH_STORE={shlex.quote(settings.store)}"
    for arguments, purpose in suggested.items():
        yield f"  {program} {arguments:{width}}  # {purpose}"


def _slow_app(settings: "Settings") -> str:
    from gpusleuth.queries.events import find_events
    from gpusleuth.simulator.day import SLOW_APP
    from schemas.events.workloads import AppStarted
    from sinks.clickhouse import existing_store

    with existing_store(settings) as store:
        starts = find_events(store, kinds=["app_started"], cluster=settings.cluster)
    return next(each.subject for each in starts if isinstance(each, AppStarted) and each.name == SLOW_APP)
