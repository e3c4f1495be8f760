"""What one GPU's readings say about its work. Each phase is (minutes, utilisation, watts, other readings)."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from collectors.gpu.readings import Reading
from collectors.gpu.work import WorkWatch
from schemas.events.gpu import GpuQuiet
from schemas.samples import Holder, Sample

START = datetime(2026, 11, 3, tzinfo=UTC)
POD = Holder(namespace="ml", pod="train-0")
AT_WORK = (15, 0.97, (600, 690), {})


def quiet(*phases, step_s=60):
    """The last version of each quiet interval. A phase with no utilisation is a gap in the readings."""
    watch, noise, seconds, found = WorkWatch(), Random(1), 0, []
    for minutes, utilization, watts, others in phases:
        for at in range(seconds, seconds := seconds + minutes * 60, step_s):
            if utilization is not None:
                time, fields = START + timedelta(seconds=at), {"holders": (POD,)} | others
                power = noise.uniform(*watts)
                card = Sample(time=time, node="n", gpu="g", utilization=utilization, power_w=power, **fields)
                found += watch.observe(Reading(card, str(at)))
    return list({each.id: each for each in found if isinstance(each, GpuQuiet)}.values())


@pytest.mark.parametrize("step_s", [10, 300])
@pytest.mark.parametrize(
    ("working_w", "waiting_w"),
    [(68, 36), (70, 33), (145, 62), (250, 70), (370, 77), (650, 152), (950, 260), (720, 200)],
    ids=["T4", "L4", "A10", "V100", "A100", "H100", "B200", "MI300X"],
)
def test_spinning_shows_in_the_power_of_any_model(working_w, waiting_w, step_s):
    work, wait = (0.9 * working_w, working_w), (waiting_w, 1.03 * waiting_w)
    [found] = quiet((15, 0.97, work, {}), (15, 1, wait, {}), step_s=step_s)
    assert (found.spinning, found.time) == (True, START + timedelta(minutes=15, seconds=-step_s))


def test_idle_memory_shows_spinning_in_a_job_that_draws_little():
    assert quiet((15, 0.9, (200, 240), {"memory_activity": 0.2}), (9, 1, (140, 143), {"memory_activity": 0}))


@pytest.mark.parametrize(("working_w", "waiting_w"), [((40, 60), (16, 27)), ((600, 690), (110, 140))])
def test_a_noisy_sensor_hides_no_hang(working_w, waiting_w):
    assert quiet((15, 0.96, working_w, {}), (12, 0.96, waiting_w, {}), step_s=30)


def test_the_models_rating_shows_spinning_in_a_job_that_draws_little():
    h100 = {"model": "NVIDIA H100 80GB HBM3"}
    assert quiet((15, 0.95, (230, 290), h100), (9, 1, (125, 131), h100))
    assert not quiet((15, 0.95, (150, 180), h100), (20, 1, (135, 140), h100))


def test_with_no_work_to_compare_with_the_models_rating_shows_spinning():
    waiting = {"model": "NVIDIA H100 80GB HBM3", "memory_activity": 0, "memory_used_mib": 60_000}
    [found] = quiet((9, 1, (125, 131), waiting))
    assert (found.spinning, found.after_work) == (True, False)
    assert not quiet((9, 1, (400, 410), waiting))
    assert not quiet((9, 1, (125, 131), waiting | {"model": "A new card"}))


def test_a_short_checkpoint_does_not_put_a_hang_off_until_after_the_timeout():
    assert quiet(AT_WORK, (7, 1, (125, 127), {}), AT_WORK, (9, 1, (125, 127), {}))


SAVING = Holder(namespace="ml", pod="train-0", io_bytes_per_s=3e8)
HARMLESS = {
    "checkpoint": [AT_WORK, (7, 1, (125, 127), {}), AT_WORK],
    "checkpoint that is seen to be written": [AT_WORK, (20, 0, (120, 122), {"holders": (SAVING,)})],
    "evaluation": [AT_WORK, (20, 1, (180, 190), {"memory_activity": 0.1})],
    "tensor cores at work": [AT_WORK, (20, 1, (180, 190), {"tensor_activity": 0.05})],
    "pipeline bubbles": [AT_WORK, (30, 1, (120, 400), {})],
    "light work of varying power": [AT_WORK, (30, 1, (130, 220), {})],
    "power cap": [AT_WORK, (20, 1, (298, 300), {})],
    "lowest power cap": [
        (15, 1, (600, 690), {"sm_clock_mhz": 1900}),
        (60, 1, (198, 200), {"sm_clock_mhz": 700}),
    ],
    "small model": [(40, 1, (120, 122), {})],
    "kernel that needs no memory": [AT_WORK, (20, 1, (600, 610), {"memory_activity": 0})],
    "start-up": [(2, 0.6, (200, 300), {}), (20, 0, (110, 112), {}), AT_WORK],
    "gap": [AT_WORK, (3, 1, (125, 127), {}), (20, None, (), {}), (3, 1, (125, 127), {})],
    "shared GPU": [AT_WORK, (20, 1, (125, 127), {"holders": (POD, Holder(namespace="ml", pod="other"))})],
}


@pytest.mark.parametrize("phases", HARMLESS.values(), ids=HARMLESS)
def test_look_alikes_are_not_quiet(phases):
    assert quiet(*phases) == []


def test_a_gap_does_not_end_a_hang_and_work_does():
    waiting = (10, 1, (125, 127), {})
    [found] = quiet(AT_WORK, waiting, (20, None, (), {}), waiting, AT_WORK)
    assert (found.resumed, found.until) == (True, START + timedelta(minutes=54))
