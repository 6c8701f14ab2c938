"""What the commands do with paths, in plain Python. A path is a list of names and indexes."""

import copy
import fnmatch
import itertools
import json

ABSENT = object()


def routes(path):
    names = list(itertools.takewhile(lambda step: isinstance(step, str), path))
    return [[".".join(path[:cut]), *path[cut:]] for cut in range(len(names), 0, -1)]


def spelled(path):
    return "".join(f".{s}" if isinstance(s, str) else "[*]" if s is None else f"[{s}]" for s in path)[1:]


def as_text(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def opened(value):
    """A copy of the map or list that the value is, or holds as text; or else None."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError:
            return None
    return copy.copy(value) if isinstance(value, dict | list) else None


def member(value, step):
    inside = opened(value)
    if isinstance(inside, dict) and isinstance(step, str):
        return inside.get(step, ABSENT)
    if isinstance(inside, list) and isinstance(step, int) and -len(inside) <= step < len(inside):
        return inside[step]
    return ABSENT


def follow(value, route):
    for step in route:
        value = member(value, step)
    return value


def put(value, route, new):
    """The value with `new` at the route, or ABSENT if something is in the way."""
    if not route:
        return new
    step, inside = route[0], {} if value is None else opened(value)
    old = member(inside, step)
    if old is ABSENT and not (isinstance(inside, dict) and isinstance(step, str)):
        return ABSENT
    inside[step] = put(None if old is ABSENT else old, route[1:], new)
    return ABSENT if inside[step] is ABSENT else as_text(inside) if isinstance(value, str) else inside


def with_value(event, path, new):
    existing = [route for route in routes(path) if follow(event, route) is not ABSENT]
    for route in existing:
        event = put(event, route, new)
    if existing:
        return event
    for route in routes(path):
        if (route[0] in event or len(route) == len(path)) and (
            result := put(event, route, new)
        ) is not ABSENT:
            return result
    return {**event, spelled(path): new}


def matches(step, key, inside):
    if isinstance(inside, dict):
        return isinstance(step, str) and fnmatch.fnmatchcase(key, step)
    return step in (None, "*", key, key - len(inside))


def pruned(value, pending, keep):
    """The value without what the routes name, or with only that; ABSENT if they name nothing in it."""
    inside = opened(value)
    if inside is None:
        return ABSENT
    result, named = {}, False
    for key, item in inside.items() if isinstance(inside, dict) else enumerate(inside):
        matching = [route for route in pending if matches(route[0], key, inside)]
        if any(len(route) == 1 for route in matching):
            named = True
            result |= {key: item} if keep else {}
            continue
        part = pruned(item, [r[1:] for r in matching] + [r for r in matching if r[0] == "*"], keep)
        named |= part is not ABSENT
        result |= {key: part} if part is not ABSENT else {} if keep else {key: item}
    result = result if isinstance(inside, dict) else list(result.values())
    return ABSENT if not named else as_text(result) if isinstance(value, str) and not keep else result


def without(event, paths):
    result = pruned(event, [route for path in paths for route in routes(path)], keep=False)
    return event if result is ABSENT else result


def only(event, paths):
    result = pruned(event, [route for path in paths for route in routes(path)], keep=True)
    return {} if result is ABSENT else result
