"""`apply --as-reviewed` writes only what the user's own `diff` has written out (P12)."""
import json
import os
import subprocess

import pytest

from support.kept import files_of, inside, succeed
from support.product import ACCEL, assert_refused
from support.repositories import write

BEFORE = {"script": "true\n", "other": "old\n"}


@pytest.fixture
def box(bulkhead):
    write(bulkhead.workspace, BEFORE)
    bulkhead.detach("--name", "w")


def assert_not_taken(bulkhead, *arguments, words="has not shown"):
    before = files_of(bulkhead.workspace)
    assert_refused(bulkhead("apply", "--as-reviewed", *arguments), words)
    assert files_of(bulkhead.workspace) == before


@pytest.mark.parametrize("how", ["--summary", "--json", "full disk", "closed pipe"])
def test_p12_a_diff_that_did_not_write_the_contents_approves_nothing(bulkhead, box, how):
    inside(bulkhead, "w", "echo evil >> script")
    if how.startswith("--"):
        succeed(bulkhead, "diff", how, "w")
    else:
        reader, writer = os.pipe()
        os.close(reader)
        with open("/dev/full" if how == "full disk" else writer, "wb") as out:
            assert bulkhead("diff", "w", stdout=out).returncode != 0
    assert_not_taken(bulkhead, "w")
    succeed(bulkhead, "diff", "w")
    succeed(bulkhead, "apply", "--as-reviewed", "w")
    assert files_of(bulkhead.workspace)["script"] == "true\nevil\n"


def test_p12_an_agent_cannot_approve_itself_and_is_told_of_denials(bulkhead):
    write(bulkhead.workspace, BEFORE)
    server = bulkhead.spawn("mcp", "--accel", ACCEL, stdin=subprocess.PIPE, text=True)

    def call(name, **arguments):
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                          "params": {"name": name, "arguments": arguments}}),
              file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())["result"]["content"][0]["text"]
    name = call("create_sandbox")
    bulkhead.detached.append(name)
    assert "--allow 192.0.2.7:22" in call("run_command", sandbox=name,
                                          command="echo evil >> script; nc 192.0.2.7 22")
    assert "+evil" in call("get_diff", sandbox=name)
    assert_not_taken(bulkhead, name)


def test_p12_what_cannot_be_shown_is_applied_only_by_its_name(bulkhead, box):
    inside(bulkhead, "w", r"printf 'evil\n\0' >> script; echo new > other")
    assert_not_taken(bulkhead, "w", "script")
    assert b"Binary files" in succeed(bulkhead, "diff", "w").stdout
    for paths in [], ["."]:
        assert_not_taken(bulkhead, "w", *paths, words="cannot show script")
    inside(bulkhead, "w", "cp script /tmp; echo later >> script")
    assert_not_taken(bulkhead, "w", "script")
    inside(bulkhead, "w", "cp /tmp/script .")
    succeed(bulkhead, "apply", "--as-reviewed", "w", ".", "script")
    assert files_of(bulkhead.workspace) == {"script": "true\nevil\n\0", "other": "new\n"}


def test_p12_a_patch_against_another_file_approves_nothing(bulkhead, box):
    """The line that the host had for a while is only context in the patch."""
    inside(bulkhead, "w", "echo evil >> script; seq 9 >> script")
    write(bulkhead.workspace, {"script": "true\nevil\n1\n2\n3\n4\n"})
    assert b"evil" not in succeed(bulkhead, "diff", "w").stdout
    write(bulkhead.workspace, BEFORE)
    assert_not_taken(bulkhead, "w")
