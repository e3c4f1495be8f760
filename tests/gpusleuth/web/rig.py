"""The real server on a loopback port, and those who ask it."""

import html
import re
from collections import Counter, deque
from contextlib import contextmanager
from threading import Event, Thread

import httpx

from benchmarks.rig import until
from gpusleuth.web.server import open_site
from schemas.settings import Settings

GRANTS = {
    "operator": {"role": "operator"},
    "viewer": {},
    "tenant": {"namespaces": ["vision"]},
    "owner": {"role": "operator", "namespaces": ["vision", "speech"]},
}


def token(name):
    return f"{name}-0123456789abcdef"


TOKENS = [{"name": name, "token": token(name), **grant} for name, grant in GRANTS.items()]


@contextmanager
def serving(store, settings=None, **web):
    own = {"store": str(store), "web": Settings(web={"port": 0} | web).web}
    settings, stop = (settings or Settings.model_construct()).model_copy(update=own), Event()
    with open_site(settings) as site:
        thread = Thread(target=site.serve_until, args=(stop,))
        thread.start()
        try:
            until(lambda: site.started)
            yield site
        finally:
            stop.set()
            thread.join()


def client(site, name=None, **headers):
    credentials = {"Authorization": f"Bearer {token(name)}"} if name else {}
    return httpx.Client(base_url=site.url, headers=credentials | headers, timeout=120, trust_env=False)


def incident_of(asker, cause, **filters):
    [found] = asker.get("/api/v1/incidents", params={"cause": cause, **filters}).json()
    return found


def links(response):
    return [
        html.unescape(each).partition("#")[0]
        for each in re.findall(r'(?:href|data-from)="(/[^"]*)"', response.text)
    ]


def form_of(response, ending):
    """The address to which the page's first form of this kind is sent."""
    return html.unescape(re.search(rf'<form[^>]* action="([^"]*/{ending}\?[^"]*)"', response.text)[1])


def words(response):
    """The text of a page, as a person reads it."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def crawl(asker, *starts, of_a_kind):
    """The answers to each link that leads on from `starts`, and to `of_a_kind` that differ only in their names."""
    waiting, answers, kinds = deque(starts), {}, Counter()
    while waiting:
        if (path := waiting.popleft()) in answers:
            continue
        kind = re.sub(r"^/(pod|workload|app|node|gpu)/[^?]*|[0-9a-f]{16}|(?<=\?).*", r"\1", path)
        kinds[kind] += 1
        if path in starts or kinds[kind] <= of_a_kind:
            answers[path] = asker.get(path)
            waiting += links(answers[path])
    return answers
