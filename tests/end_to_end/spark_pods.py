"""A real Spark driver asks the API server for pods, and real executors run as their containers."""

import importlib.util
import json
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.rig import Process, until

_QUICK_JVM = "-XX:+UseSerialGC"
_PATIENCE_S = 240


class Executor(NamedTuple):
    id: str
    pod: dict
    process: Process

    @property
    def name(self):
        return self.pod["metadata"]["name"]

    @property
    def uid(self):
        return self.pod["metadata"]["uid"]


class SparkOnPods:
    def __init__(self, plane, kubelet, namespace, start, folder, settings):
        self._plane = plane
        self._kubelet = kubelet
        self._namespace = namespace
        self._start = start
        self._home = Path(importlib.util.find_spec("pyspark").origin).parent
        discovery = folder / "gpus.sh"
        discovery.write_text("""#!/bin/sh\necho '{"name": "gpu", "addresses": ["0"]}'\n""")
        discovery.chmod(0o755)
        settings = {
            "spark.master": f"k8s://{plane.address}",
            "spark.app.name": "etl",
            "spark.kubernetes.namespace": namespace,
            "spark.kubernetes.container.image": "spark",
            "spark.kubernetes.node.selector.kubernetes.io/hostname": kubelet.name,
            "spark.driver.host": "127.0.0.1",
            "spark.driver.memory": "512m",
            "spark.driver.extraJavaOptions": _QUICK_JVM,
            "spark.executor.extraJavaOptions": _QUICK_JVM,
            "spark.executor.instances": "2",
            "spark.executor.heartbeatInterval": "1s",
            "spark.executor.resource.gpu.amount": "1",
            "spark.executor.resource.gpu.vendor": "nvidia.com",
            "spark.executor.resource.gpu.discoveryScript": str(discovery),
            "spark.task.resource.gpu.amount": "1",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.scheduler.maxRegisteredResourcesWaitingTime": f"{_PATIENCE_S}s",
            "spark.locality.wait": "0",
            "spark.local.dir": str(folder / "driver"),
            "spark.ui.enabled": "false",
        } | settings
        self._folder = folder
        self._environment = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
        self.driver = start(
            sys.executable,
            Path(__file__).with_name("job.py"),
            json.dumps(settings),
            KUBECONFIG=str(plane.kubeconfig("admin")),
            SPARK_HOME=str(self._home),  # Executors would compile pyspark from the zip file there.
            **self._environment,
        )

    def start_executor(self, id):
        """Does what the image's entry point would, with an address of its own on loopback."""
        (pod,) = self.until(lambda: self.pods(f"spark-exec-id={id}"))
        name, address = pod["metadata"]["name"], f"127.0.0.{1 + int(id)}"
        given = {
            each["name"]: each["value"] for each in pod["spec"]["containers"][0]["env"] if "value" in each
        }
        self._kubelet.start(pod, podIP=address)
        own = {
            "SPARK_LOCAL_IP": address,
            "SPARK_LOCAL_DIRS": str(self._folder / name),
            "SPARK_EXECUTOR_POD_IP": address,
            "SPARK_EXECUTOR_POD_NAME": name,
        }
        process = self._start(
            "java",
            *(value for variable, value in given.items() if variable.startswith("SPARK_JAVA_OPT_")),
            *("-Xmx512m", "-cp", f"{self._home}/jars/*"),
            "org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend",
            *("--driver-url", given["SPARK_DRIVER_URL"], "--app-id", given["SPARK_APPLICATION_ID"]),
            *("--executor-id", id, "--podName", name, "--cores", given["SPARK_EXECUTOR_CORES"]),
            *("--hostname", address, "--bind-address", address),
            *("--resourceProfileId", given["SPARK_RESOURCE_PROFILE_ID"]),
            **self._environment | given | own,
        )
        return Executor(id, pod, process)

    def is_busy(self, executor):
        assert executor.process.running, executor.process.log
        return (self.driver.folder / f"busy-{executor.id}").exists()

    def pods(self, selector):
        path = f"/api/v1/namespaces/{self._namespace}/pods?labelSelector={selector}"
        return self._plane.call("GET", path)["items"]

    def finish(self):
        """Lets the tasks end, and gives the driver's exit status."""
        (self.driver.folder / "finish").touch()
        until(lambda: not self.driver.running, _PATIENCE_S)
        return self.driver.status()

    def until(self, condition):
        def while_driving():
            assert self.driver.running, self.driver.log
            return condition()

        return until(while_driving, _PATIENCE_S)
