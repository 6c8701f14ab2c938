import subprocess
import sys

import pytest
import tomli


@pytest.mark.parametrize(
    ("kind", "name"),
    [("source", "my-api"), ("transform", "class"), ("sink", "a-name-of-thirty-characters-12")],
)
def test_a_new_package_passes_its_test_and_ruff(rig, kind, name):
    assert rig.command("plugins", "new", name, "--kind", kind, cwd=rig.folder).returncode == 0
    package, name = rig.folder / f"logferry-{name}", name.replace("-", "_")
    project = tomli.loads((package / "pyproject.toml").read_text())["project"]
    assert project["entry-points"] == {"logferry": {f"{kind}.{name}": f"logferry_{name}"}}
    for command in ("pytest", "ruff check --extend-select B,E,I,RUF,SIM,UP", "ruff format --check"):
        arguments = [sys.executable, "-m", *command.split()]
        result = subprocess.run(arguments, cwd=package, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", ["../up", "Upper", "1st", "a--b", "x" * 31, "json", "native", "taken"])
def test_a_bad_or_taken_name_writes_nothing(rig, name):
    (rig.folder / "logferry-taken").mkdir()
    before = set(rig.folder.rglob("*"))
    result = rig.command("plugins", "new", name, cwd=rig.folder)
    assert result.returncode and ("File exists" if name == "taken" else "NAME") in result.stderr
    assert set(rig.folder.rglob("*")) == before
