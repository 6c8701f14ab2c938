"""The agent's reader of entry points agrees with importlib.metadata."""

import importlib.metadata
import os
import sys
import zipfile

import pytest

from logferry.config.entry_points import EntryPoint, entry_points

TEXT = """
[console_scripts]
logferry = other:main

 [logferry]
# skipped = a comment
sink.{0}={0}
{0} = {0}.plugin : Hooks.inner [extra]\r
[logferry.other]
elsewhere = other
"""


def files_of(folder, name, version="1", module="first"):
    metadata = "METADATA" if folder.endswith(".dist-info") else "PKG-INFO"
    return {
        f"{folder}/{metadata}": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{folder}/entry_points.txt": TEXT.format(module),
    }


def test_every_kind_of_installation_is_found_once(tmp_path, monkeypatch):
    files = {
        **files_of("a/my_plugin-2.0.dist-info", "my-plugin", "2.0"),
        **files_of("b/My.Plugin-1.0.dist-info", "My.Plugin", module="shadowed"),
        **files_of("b/legacy-1-py3.10.egg-info", "legacy", module="legacy"),
        **files_of("b/editable.egg-info", "editable", module="editable"),
        **files_of("laid-1.egg/EGG-INFO", "laid", module="laid"),
        "b/single-1.egg-info": "Name: single\n",
        "b/bare-1.dist-info/METADATA": "Name: bare\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    with zipfile.ZipFile(tmp_path / "zipped.whl", "w") as archive:
        for name, text in files_of("zipped-1.dist-info", "zipped", module="zipped").items():
            archive.writestr(name, text)
    places = [str(tmp_path / name) for name in ("a", "b", "missing", "laid-1.egg", "zipped.whl")]
    monkeypatch.setattr(sys, "path", [*places, *sys.path])

    found = {(entry.name, entry.value): entry for entry in entry_points("logferry")}
    expected = importlib.metadata.entry_points(group="logferry")
    assert found.keys() == {(entry.name, entry.value) for entry in expected}
    assert len(entry_points("logferry")) == len(expected)
    assert found["sink.first", "first"].describe_distribution() == "my-plugin 2.0"
    assert found["sink.zipped", "zipped"].describe_distribution() == "zipped 1"


@pytest.mark.parametrize(
    ("value", "expected"),
    [("os.path", os.path), ("os [extra]", os), ("os:sep", os.sep), ("os : path.join [a, b]", os.path.join)],
)
def test_a_value_names_a_module_or_something_in_it(value, expected):
    assert EntryPoint("name", value, "distribution").load() is expected
