"""The login behind real nginx, with the configuration that the manual gives."""

import re
import socket
from base64 import b64encode
from contextlib import suppress
from hashlib import sha1

import httpx
import pytest

from benchmarks.rig import ROOT, free_ports, until
from gpusleuth.web.access import PROXY_SECRET
from tests.gpusleuth.web.rig import client, form_of, serving, token, words
from tests.services.programs import find

pytestmark = pytest.mark.nginx

GROUPS = [{"name": "sre", "role": "operator"}, {"name": "vision", "namespaces": "vision"}]
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    map $remote_user $groups { ada sre; bo vision; }
    server { listen 127.0.0.1:%d; %s }
}
"""


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture
def behind(shared_store, store_folder):
    proxy = {"addresses": "127.0.0.1/32", "secret": token("proxy")}
    with serving(store_folder, proxy=proxy, groups=GROUPS) as site:
        yield site


@pytest.fixture
def nginx(behind, start, tmp_path):
    [port] = free_ports(1)
    location = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/how-to/web.md").read_text(), re.DOTALL)[1]
    location = location.replace("http://127.0.0.1:8790", behind.url).replace("PROXY_SECRET", token("proxy"))
    (tmp_path / "nginx.conf").write_text(CONFIGURATION % (port, location))
    hashed = b64encode(sha1(b"password").digest()).decode()
    (tmp_path / "htpasswd").write_text("".join(f"{name}:{{SHA}}{hashed}\n" for name in ("ada", "bo", "cy")))
    process = start(find("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr")
    until(lambda: listens(port) or not process.running)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as asker:
        yield asker


def test_the_proxys_login_decides_who_sees_and_acts(nginx, behind):
    operator, tenant, outsider = ((name, "password") for name in ("ada", "bo", "cy"))
    claims = {"X-Forwarded-User": "ada", "X-Forwarded-Groups": "sre"}

    assert nginx.get("/incidents", headers=claims).status_code == 401
    assert "bo, who sees vision" in words(nginx.get("/why", auth=tenant, headers=claims))
    assert [nginx.get("/silences", auth=each, headers=claims).status_code for each in (tenant, outsider)] == [
        403,
        403,
    ]
    with client(behind, **claims, **{PROXY_SECRET: "guess"}) as around_it:
        assert around_it.get("/silences").status_code == 401

    as_a_browser = {"auth": operator, "headers": {"Origin": str(nginx.base_url)}, "follow_redirects": True}
    address = form_of(nginx.get("/silences", auth=operator), "silences")
    done = nginx.post(address, data={"node": "gpu-9", "until": "1h"}, **as_a_browser)
    assert (done.url.port, "Silenced by ada" in words(done)) == (nginx.base_url.port, True)
    log = (ROOT / "docs/examples/train.log").read_bytes() + b" " * 2**21  # nginx takes 1 MiB by default.
    assert "shm.too-small" in nginx.post("/why", files={"files": ("a.log", log)}, **as_a_browser).text
