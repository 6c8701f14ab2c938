import pytest

SOURCE = '[sources.app]\ntype = "file"\npaths = ["../logs/*.log"]\n'
SINK = '[sinks.out]\ntype = "keep"\ninputs = ["app"]\n'


@pytest.fixture
def folder(rig):
    rig.config = rig.folder / "conf"
    rig.config.mkdir()
    return rig.config


def test_the_files_of_a_folder_are_one_config(rig, folder):
    (folder / "a.toml").write_text('state_dir = "../state"\n' + SINK)
    (folder / "B.TOML").write_bytes(b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode())
    for other in (".#a.toml", "a.toml.dpkg-old", "a.toml~", "a.test.toml"):
        (folder / other).write_text("not = toml")
    rig.write(["a"])
    assert rig.run_once().ok
    assert rig.messages() == ["a"] and rig.state.is_dir()


def test_each_mistake_names_its_file(rig, folder):
    (folder / "a.toml").write_text(f'state_dir = "x"\n{SOURCE}')
    (folder / "b.toml").write_text(f'state_dir = "y"\n{SOURCE}')
    (folder / "c.toml").write_text(SINK + "colour = 1\n")
    first, second, third = rig.mistakes()
    assert first == f"/b.toml:1: state_dir: {folder}/a.toml has this too; remove or rename one"
    assert second.startswith("/b.toml:2: sources.app: ") and "a.toml has this too" in second
    assert third.startswith("/c.toml:4: sinks.out.colour: unknown option")


def test_an_empty_folder_is_a_mistake(rig, folder):
    assert rig.mistakes() == ["this folder has no file whose name ends in .toml"]


def test_a_folder_has_one_state_however_it_is_written(rig, folder, monkeypatch):
    (folder / "a.toml").write_text(SOURCE + SINK)
    state_dir = rig.load().state_dir
    monkeypatch.chdir(folder)
    rig.config = type(folder)(".")
    assert rig.load().state_dir == state_dir
