import json
import re
import shutil
import socket
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
import yaml

from decision_node.core.decision import Cause, Decision
from decision_node.core.output import Output
from decision_node.errors import InputError
from decision_node.health.alarm import AlarmState
from decision_node.health.drift import Drift
from decision_node.health.prometheus import METRICS, MetricsEndpoint
from decision_node.health.status import Health, Latency, RecorderHealth, SourceHealth
from decision_node.policy_file import save_policy
from test.support.policies import make_policy, make_source

parser = pytest.importorskip("prometheus_client.parser")

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config"
HEALTH = Health(
    robot_id='a "robot"\n',
    policy_id="0123456789ab",
    certified=False,
    decision=Decision((Cause.HAZARD,), "front"),
    output=Output(stop=True),
    sources=(
        SourceHealth("front", 100, 2, 10.0, 0.05, Latency(20, 30, 40), Drift(0.9, 0.001)),
        SourceHealth("silent", 0, 0, 0.0, None, None, None),
    ),
    stops=AlarmState(7, 3, 1.0, 25.0),
    false_stop_marks=AlarmState(1, 1),
    missed_stop_marks=AlarmState(),
    recorder=RecorderHealth("the disk is full", 4),
)


def program(name):
    return shutil.which(name) or pytest.skip(f"install {name} to run this test")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def get(port, path):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}", timeout=5) as answer:
        return answer.read().decode()


def scrape(port):
    families = parser.text_string_to_metric_families(get(port, "/metrics"))
    return {
        (sample.name.removeprefix("decision_node_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def dashboard_queries():
    panels = json.loads((CONFIG / "grafana_dashboard.json").read_text())["panels"]
    return [t["expr"].replace("$instance", ".*") for panel in panels for t in panel["targets"]]


def test_a_scrape_gives_the_last_health_that_was_published():
    port = free_port()
    with closing(MetricsEndpoint(port)) as endpoint:
        assert scrape(port) == {}
        endpoint.publish(HEALTH)
        samples = scrape(port)
    assert {name for name, *_ in samples} == set(METRICS)
    assert (
        samples.items()
        >= {
            ("info", HEALTH.policy_id, HEALTH.robot_id): 1,
            ("stop",): 1,
            ("cause", "hazard"): 1,
            ("cause", "stale"): 0,
            ("episodes_total", "stop"): 7,
            ("alarm", "stop"): 1,
            ("latency_seconds", "99", "front"): 0.04,
            ("drifting", "front"): 1,
            ("recorder_healthy",): 0,
        }.items()
    )


@pytest.mark.parametrize("address", [(), ("",)])
def test_the_endpoint_listens_on_loopback_until_it_is_closed(address):
    def listening():
        own = psutil.Process().net_connections()
        return [c.laddr.ip for c in own if c.laddr.port == port and c.status == "LISTEN"]

    port = free_port()
    with closing(MetricsEndpoint(port, *address)):
        assert listening() == ["127.0.0.1"]
    assert listening() == []


def test_a_busy_port_is_refused_with_the_parameter_to_change():
    with (
        socket.create_server(("127.0.0.1", 0)) as busy,
        pytest.raises(InputError, match="metrics_port"),
    ):
        MetricsEndpoint(busy.getsockname()[1])


def test_the_rules_the_dashboard_and_the_manual_name_real_metrics():
    used = (CONFIG / "prometheus_alerts.yaml").read_text() + " ".join(dashboard_queries())
    assert set(re.findall(r"decision_node_(\w+)", used)) <= set(METRICS)
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in METRICS if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    "arguments",
    [
        ("check", "config", CONFIG / "prometheus.yaml"),
        ("test", "rules", Path(__file__).with_name("alert_cases.yaml")),
    ],
    ids=["check", "test"],
)
def test_promtool_accepts_the_rules(arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.ros
def test_a_real_prometheus_scrapes_the_real_node_and_alerts_on_a_mark(ros, tmp_path):
    from std_msgs.msg import Float64
    from std_srvs.srv import Trigger

    prometheus, node_port, port = program("prometheus"), free_port(), free_port()
    save_policy(make_policy(make_source("score")), policy := tmp_path / "policy.yaml")
    ros.start("run", policy=policy, robot_id="ada", metrics_port=node_port, max_stops_per_hour=2)
    scores = ros.publisher(Float64, "score")
    ros.every(0.05, lambda: scores.publish(Float64(data=0.1)))

    config = yaml.safe_load((CONFIG / "prometheus.yaml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(CONFIG / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{node_port}"]}]
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
    ros.spawn(
        prometheus,
        f"--config.file={tmp_path / 'prometheus.yaml'}",
        f"--storage.tsdb.path={tmp_path / 'storage'}",
        f"--web.listen-address=127.0.0.1:{port}",
    )

    def query(expression):
        return json.loads(get(port, f"/api/v1/query?{urlencode({'query': expression})}"))

    def holds(expression):
        with suppress(OSError):  # It is still starting.
            return query(expression)["data"]["result"]

    for expression in (
        'decision_node_info{robot="ada"}',
        'decision_node_frames_total{source="front"} > 0',
        'decision_node_budget_per_hour{kind="stop"} == 2',
        "decision_node_stop == 0",
    ):
        ros.until(lambda expression=expression: holds(expression), expression)
    assert ros.call(Trigger, "decision_node/mark_missed_stop") is not None
    ros.until(lambda: holds('ALERTS{alertname="DecisionNodeMissedStop",alertstate="firing"}'))
    assert {query(expression)["status"] for expression in dashboard_queries()} == {"success"}
