"""Evidence, read with Python's tarfile, and made-up sandboxes to take it from."""
import hashlib
import json
import tarfile

from support import hosts

ID = "0123456789abcdef"


def export(bulkhead, *arguments, name="bundle.tar"):
    result = bulkhead("evidence", "export", *arguments, "-o", name, "--json")
    assert result.returncode == 0, result.stderr
    return bulkhead.workspace / name, json.loads(result.stdout)


def problems(bulkhead, path, *arguments):
    result = bulkhead("evidence", "verify", path, "--json", *arguments)
    assert result.returncode in (0, 1), result.stderr
    verdict = json.loads(result.stdout)
    assert verdict["intact"] == (result.returncode == 0) == (not verdict["problems"])
    return verdict["problems"]


def member(path, name):
    with tarfile.open(path) as tar:
        return tar.extractfile(f"evidence/{name}").read()


def names(path):
    with tarfile.open(path) as tar:
        return [name.removeprefix("evidence/") for name in tar.getnames()]


def chained(events):
    lines = []
    for event in events:
        previous = hashlib.sha256(lines[-1].encode()).hexdigest() if lines else None
        lines.append(json.dumps({"schema": 1, "time": "2026-12-01T10:00:00Z", **event,
                                 "prev": previous}))
    return "".join(line + "\n" for line in lines)


def make_sandbox(bulkhead, *events, id=ID, name="work", files=None, **start):
    """One that has ended. With `files=None` only its events are left."""
    state = bulkhead.home / "state"
    first = {"event": "start", "kind": "sandbox", "name": name, "image": "busybox", **start}
    hosts.write(state, {f"events/{id}.jsonl": chained([first, *events])})
    if files is not None:
        record = {"schema": 1, "id": id, "name": name, "kept": True, "result": {}}
        hosts.write(state / "sandboxes" / id, {"record.json": record, **files})
    return state / "sandboxes" / id, state / f"events/{id}.jsonl"
