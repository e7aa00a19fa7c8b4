"""`bulkhead mcp`, with the official TypeScript SDK as its client."""
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

import prepare
import world
from support.product import ACCEL, children, wait_for
from support.repositories import write
from support.servers import echo


class Agent:
    def __init__(self, bulkhead, *options):
        self.client = subprocess.Popen(
            ["node", Path(__file__).parents[1] / "helpers/mcp_client.cjs", *bulkhead.program, "mcp",
             "--accel", ACCEL, *options],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=bulkhead.workspace,
            env={**bulkhead.env, "NODE_PATH": str(prepare.NODE_MODULES)}, text=True)
        bulkhead.started.append(self.client)

    def ask(self, method, parameters=None, patience_ms=200_000):
        print(json.dumps([method, parameters, patience_ms]), file=self.client.stdin, flush=True)
        return json.loads(self.client.stdout.readline())

    def call(self, name, **arguments):
        result = self.ask("callTool", {"name": name, "arguments": arguments})
        return result["isError"], result["content"][0]["text"]


def test_an_agent_works_within_the_operators_policy(bulkhead, serve):
    if not prepare.NODE_MODULES.exists():
        pytest.skip("needs Node.js and npm, for the SDK")
    allowed, other = serve(echo), serve(echo)
    write(bulkhead.workspace, {"tool": "old\n"})
    (bulkhead.workspace / "tool").chmod(0o755)
    operators = bulkhead.detach("--name", "operators", "--no-workspace")
    agent = Agent(bulkhead, "--allow", f"{world.SERVER}:{allowed.port}", "--max-sandboxes", "1")
    assert len(agent.ask("listTools")["tools"]) == 6 and f":{allowed.port}" in agent.ask(
        "getInstructions")
    assert agent.call("create_sandbox", allow="@public")[0]
    failed, box = agent.call("create_sandbox")
    assert not failed and agent.call("create_sandbox")[0]

    def run(command, **more):
        return agent.call("run_command", sandbox=box, command=command, **more)
    assert agent.call("write_file", sandbox=box, path="tool", content="echo é\n") == (False,
                                                                                      "Written.")
    assert run("./tool; printf '\\377' >&2; exit 3") == (True, "é\n\ufffd\n[exit status 3]")
    assert agent.call("read_file", sandbox=box, path="/workspace/tool") == (False, "echo é\n")
    assert "-old\n+echo é\n" in agent.call("get_diff", sandbox=box)[1]
    assert [run(f"echo hi | nc {world.SERVER} {each.port}")[0]
            for each in (allowed, other)] == [False, True]
    long = run("seq 200000; seq 400000 > /tmp/big; ln -s /etc/passwd /tmp/link")[1]
    assert long.startswith("1\n") and "200000\n" in long and "left out" in long and len(
        long) < 100_000
    for path in "/tmp/big", "/tmp/link", "/etc", "absent":
        assert agent.call("read_file", sandbox=box, path=path)[0]
    assert run("sleep 100", timeout_seconds=0.5)[1].endswith("[exit status 124]")
    assert agent.ask("callTool",
                     {"name": "run_command", "arguments": {"sandbox": box, "command": "sleep 777"}},
                     patience_ms=2000) == {"code": -32001}
    wait_for(lambda: run("ps -o args | grep '^sleep 777'")[0])
    for name in "operators", operators, "--help":
        assert agent.call("remove_sandbox", sandbox=name)[0]
    assert agent.ask("callTool", {"name": "apply"}) == {"code": -32602}
    agent.client.stdin.close()
    wait_for(lambda: b"exited (0)" in bulkhead("ps").stdout)
    assert (bulkhead.workspace / "tool").read_text() == "old\n" and other.accepted == 0
    assert bulkhead("apply", box).stdout == b"modified  tool\n"


def test_bad_messages_get_errors_and_the_server_goes_on(bulkhead):
    result = bulkhead("mcp", "--accel", ACCEL, input=b"""not json\n\r\n[1]
        {"jsonrpc": "2.0", "id": 1, "method": "nothing"}
        {"jsonrpc": "2.0", "method": "notifications/x"}
        {"jsonrpc": "2.0", "id": 9, "result": {}}\n{"jsonrpc": "2.0", "id": [], "method": "ping"}
        {"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": {"arguments": 1}}
        {"jsonrpc": "2.0", "id": "two", "method": "ping"}\r\n""")
    assert [(each.get("id", "none"), each.get("error", {}).get("code"))
            for each in map(json.loads, result.stdout.splitlines())] == [
        ("none", -32700), ("none", -32600), (1, -32601), ("none", -32600), (3, -32602),
        ("two", None)]


def test_a_call_whose_process_is_killed_is_answered(bulkhead):
    server = bulkhead.spawn("mcp", "--accel", ACCEL, "--setup", "sleep 100", stdin=subprocess.PIPE)
    server.stdin.write(b"""{"id": 7, "method": "tools/call", "params": {"name": "create_sandbox"}}
        """)
    server.stdin.flush()
    wait_for(lambda: b"running" in bulkhead("ps").stdout)
    os.kill(children(server.pid)["bulkhead"], signal.SIGKILL)
    answer = json.loads(server.stdout.readline())
    bulkhead.detached += [each["id"] for each in json.loads(bulkhead("ps", "--json").stdout)[
        "sandboxes"]]
    assert (answer["id"], answer["error"]["code"]) == (7, -32603)
