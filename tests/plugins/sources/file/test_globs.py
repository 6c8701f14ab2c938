import pytest

from logferry_plugins.sources.file.globs import Glob, expand_braces


def test_nested_braces_give_each_glob_once():
    assert expand_braces(["{a,{b,c}}{1,2}", "a1", "{x}"]) == ["a1", "a2", "b1", "b2", "c1", "c2", "{x}"]


@pytest.mark.parametrize("option", ["paths", "exclude", "rotated"])
@pytest.mark.parametrize(
    ("glob", "cause"), [("{a,b}" * 40, "over 1,024 globs"), ("{a,a}" * 2000, "over 64 pairs")]
)
def test_too_many_braces_are_a_config_error(rig, option, glob, cause):
    rig.configure({"type": "file", "paths": ["a.log"], option: [glob]})
    (mistake,) = rig.mistakes()
    assert option in mistake and cause in mistake


def test_a_glob_with_many_double_stars_tries_no_way_twice():
    glob = Glob("/**/a" * 20 + "/b/*.log")
    assert glob.matches("/a" * 60 + "/b/x.log")
    assert not glob.matches("/a" * 60 + "/x.log")
