def test_types_and_nesting_are_kept(rig):
    event = {
        "message": '{"n": 12345678901234567890123, "ok": true, "none": null, "host": {"ips": [1, "a"]}}',
        "host": "a",
    }
    assert rig.transform([event], {"type": "json"}) == [
        {
            "message": event["message"],
            "n": 12345678901234567890123,
            "ok": True,
            "none": None,
            "host": {"ips": [1, "a"]},
        }
    ]


def test_what_is_not_an_object_leaves_by_unmatched_unchanged(rig):
    others = [{"message": text} for text in ("[1]", "5", '"a"', "prose", '{"a":1} more', '{"a":', "")]
    rig.given = [[{"message": "{}"}, *others]]
    rig.configure(
        {"type": "given"},
        {"type": "json", "keep_source": False},
        sinks={"out": {}, "rest": {"inputs": ["t1.unmatched"]}},
    )
    rig.run_once()
    assert (rig.events(), rig.events("rest")) == ([{}], others)


def test_source_and_target(rig):
    events = rig.transform(
        [{"body": '{"a": [1]}'}], {"type": "json", "source": "body", "target": "body", "keep_source": False}
    )
    assert events == [{"body": {"a": [1]}}]
