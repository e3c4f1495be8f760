"""Defines what every fact has: an id, a cluster, and the subject that it is about."""

from datetime import datetime
from functools import lru_cache
from hashlib import blake2b
from typing import Annotated

from msgspec import Meta, Struct

Time = Annotated[datetime, Meta(tz=True)]


class Fact(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind", gc=False):
    """An input of a stage. A later version with the same id replaces it.

    A worker holds millions, and none is part of a cycle, so the garbage collector does not track them.
    """

    id: str
    cluster: str = "default"

    @property
    def subject(self) -> str:
        """`pod/NS/NAME`, `node/NAME`, `workload/NS/NAME`, `app/ID`, `incident/ID` or another stage's own.

        With the cluster it is the key under which the fact is correlated, partitioned and stored.
        """
        raise NotImplementedError


def digest(*parts: object, size: int = 16) -> str:
    """Returns a stable id of `size` bytes, in hex. Stored data depends on it, so it can never change."""
    text = "\x1f".join(map(str, parts))
    return blake2b(text.encode(errors="replace"), digest_size=size).hexdigest()


def pod_subject(namespace: str, name: str) -> str:
    return f"pod/{namespace}/{name}"


def workload_subject(namespace: str, name: str) -> str:
    return f"workload/{namespace}/{name}"


def app_subject(app_id: str) -> str:
    return f"app/{app_id}"


def incident_subject(incident: str) -> str:
    return f"incident/{incident}"


@lru_cache(maxsize=2**14)
def node_subject(name: str) -> str:
    """Returns a node's subject, with no domain: syslog says `gpu-7` and Kubernetes `gpu-7.ec2.internal`."""
    is_address = name.replace(".", "").isdigit()
    return f"node/{name if is_address else name.partition('.')[0].lower()}"
