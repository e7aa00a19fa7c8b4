"""The limits of `bulkhead mcp`, each at its value and one past it."""
import json
import subprocess

import pytest

from support.limits import KIB, MIB, assert_taken, capped, peak_memory
from support.product import ACCEL, PLAIN, assert_refused, children, wait_for

pytestmark = pytest.mark.timeout(120)


def test_a_message_may_have_16_mib(bulkhead):
    """From a file, so that the newline comes in the same read as the byte too many."""
    def serve(line):
        (bulkhead.workspace / "input").write_bytes(line)
        with open(bulkhead.workspace / "input") as messages:
            return bulkhead("mcp", "--accel", ACCEL, "--no-workspace", stdin=messages)
    capped(bulkhead, 128 * MIB)
    ping = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
    assert json.loads(assert_taken(serve(ping.ljust(16 * MIB) + b"\n")).stdout)["result"] == {}
    for end in b"\n", b"":
        result = serve(ping.ljust(16 * MIB + 1) + end)
        assert_refused(result, "longer than 16 MiB")
        assert result.stdout == b""


class Session:
    """With one sandbox. A cap would bind its QEMU too, so the server's memory is measured."""

    def __init__(self, bulkhead):
        bulkhead.program = [PLAIN / "bulkhead"]
        self.server = bulkhead.spawn("mcp", "--accel", ACCEL, "--no-workspace",
                                     stdin=subprocess.PIPE)
        self.arguments = {}
        failed, self.sandbox = self.call("create_sandbox")
        assert not failed, self.sandbox
        bulkhead.detached.append(self.sandbox)
        self.arguments = {"sandbox": self.sandbox}

    def send(self, id, name, **arguments):
        params = {"name": name, "arguments": {**self.arguments, **arguments}}
        line = json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
        self.server.stdin.write(line.encode() + b"\n")
        self.server.stdin.flush()

    def receive(self):
        return json.loads(self.server.stdout.readline())

    def call(self, name, **arguments):
        self.send(0, name, **arguments)
        result = self.receive()["result"]
        return result["isError"], result["content"][0]["text"]


def test_a_file_may_have_1_mib_and_output_96_kib(bulkhead):
    session = Session(bulkhead)
    text = "".join(f"{number:07}\n" for number in range(MIB // 8))
    assert session.call("write_file", path="file", content=text) == (False, "Written.")
    assert session.call("read_file", path="file") == (False, text)

    def printed(size):
        return session.call("run_command", command=f"head -c {size} file; echo >> file")[1]
    assert printed(96 * KIB) == text[:96 * KIB] + "[exit status 0]"
    assert session.call("read_file", path="file") == (
        False, f"{text}\n[there is more from offset {MIB}]")
    assert printed(96 * KIB + 1) == (f"{text[:48 * KIB]}\n[1 bytes left out]\n"
                                     f"{text[48 * KIB + 1:96 * KIB + 1]}\n[exit status 0]")
    assert peak_memory(session.server.pid) < 32 * MIB


def test_32_calls_may_run_at_once(bulkhead):
    session = Session(bulkhead)
    wait_for(lambda: not children(session.server.pid))
    for id in range(1, 34):
        session.send(id, "run_command", command="exec sleep 1000")
    refusal = session.receive()
    assert refusal["id"] == 33 and "32 calls" in refusal["error"]["message"]
    assert_taken(bulkhead("rm", "--force", session.sandbox))
    answers = [session.receive() for _ in range(32)]
    assert sorted(each["id"] for each in answers if "result" in each) == [*range(1, 33)]
    assert peak_memory(session.server.pid) < 32 * MIB
