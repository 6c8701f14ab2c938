import re
import textwrap

from support.paths import ROOT

PACKAGING = ROOT / "packaging"


def test_the_daemonsets_config_names_the_node_and_leaves_out_its_own_logs(rig, receiver, monkeypatch):
    manifest = (PACKAGING / "daemonset.yaml").read_text()
    config = textwrap.dedent(re.search(r"logferry\.toml: \|\n(.*?)\n---", manifest, re.DOTALL)[1])
    config = config.replace("/var/log", str(rig.logs)).replace("https://logs.example", receiver.url)
    rig.config.write_text(config)
    (rig.folder / "token").write_text("t0ken")
    variables = {"NODE_NAME": "node-7", "POD_NAMESPACE": "logferry", "CREDENTIALS_DIRECTORY": str(rig.folder)}
    for name, value in variables.items():
        assert f"name: {name}" in manifest
        monkeypatch.setenv(name, value)
    for pod in ("shop_web-1_uid/app", "logferry_logferry-x2f4k_uid/logferry"):
        (rig.logs / "pods" / pod).mkdir(parents=True)
        rig.write([f"2026-03-01T10:00:00Z stdout F from {pod}"], rig.logs / "pods" / pod / "0.log")
    assert rig.run_once().ok
    assert [(event["host"], event["pod"]) for event in receiver.events] == [("node-7", "web-1")]


def test_the_debs_sample_config_is_valid(rig):
    rig.config = PACKAGING / "deb"
    assert rig.mistakes() == []
