"""Says which workloads' pods can wait on each other."""

from streams.engine.conclusions import Placement

REPLICAS = {"Deployment", "DaemonSet", "ReplicationController"}


def may_be_a_rank(placement: Placement) -> bool:
    return placement.has_gpus and placement.pod.workload.kind not in REPLICAS
