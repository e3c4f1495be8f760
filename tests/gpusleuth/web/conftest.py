import shutil
from pathlib import Path

import pytest

from gpusleuth.replay.ingest import ingest
from schemas.settings import Settings
from sinks.clickhouse import existing_store
from tests.gpusleuth.web import scenario
from tests.gpusleuth.web.rig import TOKENS, client, serving
from tests.scenarios import read
from tests.services.sharing import built_once
from tests.sinks.clickhouse.remembering import remember_answers
from tests.sinks.clickhouse.saved_views import save_views


@pytest.fixture(scope="session")
def web_store(tmp_path_factory, blank_store):
    def fill(store):
        scenario.tell(files := store.with_name("files"))
        shutil.copytree(blank_store, store, symlinks=True)
        settings = Settings.model_construct(store=str(store))
        with existing_store(settings, serve=True) as opened:
            ingest(read(files)[0], settings)
            save_views(opened)

    return built_once(tmp_path_factory, "web-store", fill)


@pytest.fixture(scope="module")
def store_folder(tmp_path_factory, web_store):
    return shutil.copytree(web_store, tmp_path_factory.mktemp("copy") / "store", symlinks=True)


@pytest.fixture(scope="module")
def shared_store(shared_store, tmp_path_factory):
    """All the files here start from the same store, so they share its answers."""
    remember_answers(shared_store, built_once(tmp_path_factory, "web-answers", Path.mkdir))
    return shared_store


@pytest.fixture(scope="module")
def site(shared_store, store_folder):
    with serving(store_folder, tokens=TOKENS) as site:
        yield site


def _asker(name):
    @pytest.fixture(scope="module", name=name or "stranger")
    def asker(site):
        with client(site, name) as opened:
            yield opened

    return asker


operator, viewer, tenant, owner, stranger = map(_asker, ("operator", "viewer", "tenant", "owner", None))
