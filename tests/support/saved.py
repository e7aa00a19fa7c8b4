"""Sandboxes whose memory is saved, and their clones."""
import json

from support.kept import inside, succeed

# It keeps a word that is nowhere but in its memory, and gives it to whoever reads /dev/shm/word.
KEEPER = """word=$(head -c 8 /dev/urandom | md5sum); mkfifo /dev/shm/word; echo began
    while :; do echo "$word" > /dev/shm/word; echo asked; sleep 0.1; done"""


def keeper(bulkhead, name, *options):
    """Starts one, and returns its word."""
    bulkhead.detach("--name", name, *options, "--", "sh", "-c", KEEPER)
    return word_of(bulkhead, name)


def word_of(bulkhead, name):
    return inside(bulkhead, name, "until [ -p /dev/shm/word ]; do :; done; head -n 1 /dev/shm/word")


def fork(bulkhead, source, *names, options=()):
    bulkhead.detached += names
    return succeed(bulkhead, "fork", *options, source, *names)


def snapshot(bulkhead, source, name):
    """Returns its directory."""
    succeed(bulkhead, "snapshot", "create", source, name)
    return bulkhead.home / "state/sandboxes" / snapshots(bulkhead)[name]["id"]


def snapshots(bulkhead):
    listed = json.loads(succeed(bulkhead, "snapshot", "ls", "--json").stdout)["snapshots"]
    return {each["name"]: each for each in listed}


def clone_says(bulkhead, name, script, *options):
    result = bulkhead.shell(script, "--from", name, *options)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()
