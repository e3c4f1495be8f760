"""Marks tests by the fixtures that they use, and orders the files so that all xdist workers end together."""

import pytest

_MARKER_OF_FIXTURE = {
    "after_demo": "clickhouse",
    "blank_store": "clickhouse",
    "broker_address": "kafka",
    "own_broker": "kafka",
    "plane": "kubernetes",
}
# These take a minute or more each, so they start first.
_LONGEST = (
    "tests/chaos/test_chaos.py",
    "tests/deploy/test_images.py",
    "tests/deploy/helm/test_on_a_cluster.py",
    "tests/gpusleuth/web/test_access.py",
    "tests/gpusleuth/control/test_controller.py",
    "tests/streams/runners/test_worker.py",
    "tests/gpusleuth/web/test_pages.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests stay in one worker, and so do all the files that share the control plane."""
    for item in items:
        for fixture in _MARKER_OF_FIXTURE.keys() & item.fixturenames:
            item.add_marker(_MARKER_OF_FIXTURE[fixture])
    on_the_plane = {_file(each) for each in items if "shared_plane" in each.fixturenames}
    for item in items:
        item.add_marker(pytest.mark.xdist_group("plane" if _file(item) in on_the_plane else _file(item)))
    places = _places(items)
    items.sort(key=lambda item: places[_file(item)])


def _places(items):
    """Files that wait for services are spread among those that compute, or at times all workers would wait."""
    waiting = sorted({_file(each) for each in items if _is_slow(each)} - {*_LONGEST})
    others = {_file(each) for each in items} - {*_LONGEST, *waiting}
    on_a_store = sorted(others & {_file(each) for each in items if each.get_closest_marker("clickhouse")})
    return (
        {file: at - len(_LONGEST) for at, file in enumerate(_LONGEST)}
        | {file: 0.8 * at / len(waiting) for at, file in enumerate(waiting)}
        | dict.fromkeys(others, 1)  # These are short, so they can fill the gaps at the end.
        | {file: at / len(on_a_store) for at, file in enumerate(on_a_store)}
    )


def _file(item):
    return item.nodeid.partition("::")[0]


def _is_slow(item):
    return any(
        each.name in ("kafka", "kubernetes", "spark", "browser", "torch", "install", "slow")
        for each in item.iter_markers()
    )
