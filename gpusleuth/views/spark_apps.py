"""Words what an incident did to a Spark application."""

from schemas.incidents import AffectedApp
from schemas.text import counted


def described_app(app: AffectedApp) -> str:
    """Returns such as `2 executors lost, 16 tasks failed in stage 4, and 1 job`."""
    stages = f" in stage {', '.join(map(str, app.stages))}" if app.stages else ""
    jobs = f", and {counted(len(app.failed_jobs), 'job')}" if app.failed_jobs else ""
    executors, tasks = counted(app.executors_lost, "executor"), counted(app.failed_tasks, "task")
    return f"{executors} lost, {tasks} failed{stages}{jobs}"
