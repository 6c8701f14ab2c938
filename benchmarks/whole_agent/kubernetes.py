"""A Kubernetes node: 100 pods' CRI logs, with their metadata, to Loki's push API."""

import itertools
import statistics
import time

from support import kubernetes, loki  # type: ignore[import-not-found]
from whole_agent import workloads
from whole_agent.shipper import Shipper, shipper_for

PODS, LINES, RUNS = 100, 2_000_000, 3
CONFIG = """
state_dir = "state"
[sources.pods]
type = "file"
paths = ["logs/pods/*/*/*.log"]
format = "cri"
[transforms.described]
type = "kubernetes"
inputs = ["pods"]
url = "{url}"
node = "{node}"
service_account = "{service_account}"
[sinks.out]
type = "loki"
inputs = ["described"]
url = "http://127.0.0.1:{port}"
"""


def _cri_time(nanos: int) -> str:
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{nanos % 10**9:09}Z", time.gmtime(nanos // 10**9))


def _count_entries(body: bytes) -> int:
    streams = loki.PushRequest.FromString(loki.decompress(body)).streams
    for stream in streams:
        if not {"image", "owner", "labels_team"} <= {pair.name for pair in stream.entries[0].metadata}:
            raise RuntimeError(f"{stream.labels} lacks its pod's metadata")
    return sum(len(stream.entries) for stream in streams)


def _run(shipper: Shipper, log: str) -> tuple[float, float]:
    with kubernetes.ApiServer(shipper.work) as api:
        for number in range(PODS):
            app = f"app-{number // 4}"
            labels = {"app.kubernetes.io/name": app, "app.kubernetes.io/version": "1.4.2", "team": "shop"}
            labels["pod-template-hash"] = "5d8f7c9b64"
            pod = kubernetes.make_pod(
                f"{app}-5d8f7c9b64-{number:05}", labels=labels, owner=f"ReplicaSet/{app}-5d8f7c9b64"
            )
            kubernetes.log_path(shipper.logs / "pods", api.put(pod)).write_text(log)
        config = CONFIG.format(**api.options, port=shipper.endpoint.server_port)
        (shipper.work / "logferry.toml").write_text(config)
        shipper.endpoint.keeps_bodies, shipper.endpoint.count_events = False, _count_entries
        shipper.start()
        shipper.wait_for(LINES)
        if shipper.endpoint.lines != LINES:
            raise RuntimeError(f"{shipper.endpoint.lines} entries arrived, of {LINES}")
        return shipper.cpu_seconds() / LINES * 1e6, shipper.peak_megabytes()


def pods_to_loki() -> None:
    times = map(_cri_time, itertools.count(time.time_ns() - 60 * 10**9, 1_000_003))
    lines = workloads.lines("plain", LINES // PODS, seed=1)
    log = "".join(f"{next(times)} stdout F {line}\n" for line, _ in lines)
    samples = []
    for _ in range(RUNS):
        with shipper_for("logferry", "plain") as shipper:
            samples.append(_run(shipper, log))
    micros, megabytes = map(statistics.median, zip(*samples, strict=True))
    print(
        f"kubernetes: {micros:.2f} us CPU/line, {megabytes:.0f} MB peak, "
        f"{len(log) * PODS // LINES} bytes a line"
    )
