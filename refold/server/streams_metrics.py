"""The Prometheus metrics of streaming pipelines."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from refold.streams.deployments import Deployments


class StreamMetrics(Collector):
    def __init__(self, deployments: Deployments) -> None:
        self._deployments = deployments

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"refold_stream_{name}", meaning, labels=["pipeline", *labels])

        lag = gauge("lag_records", "Records that a pipeline has not read.", "stream")
        up = gauge("pipeline_up", "1 if it runs without an error.")
        waiting = gauge("waiting_records", "Records committed, but not yet in files or on the broker.")
        held = gauge("window_records", "Records in open windows.")
        records = CounterMetricFamily(
            "refold_stream_records", "Records handled.", labels=["pipeline", "outcome"]
        )
        for status in self._deployments.statuses():
            for stream, count in status.lag.items():
                lag.add_metric([status.file, stream], count)
            up.add_metric([status.file], status.state == "running")
            waiting.add_metric([status.file], status.waiting)
            held.add_metric([status.file], status.in_windows)
            for outcome in ("read", "written", "rejected"):
                records.add_metric([status.file, outcome], getattr(status, outcome))
        yield from (lag, up, waiting, held, records)
