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
    def __init__(self, bulkhead, *options, cwd=None, **env):
        if not prepare.NODE_MODULES.exists():
            pytest.skip("needs Node.js and npm, for the SDK")
        self.client = subprocess.Popen(
            ["node", Path(__file__).parents[1] / "helpers/mcp_client.cjs", *bulkhead.program, "mcp",
             "--accel", ACCEL, *options],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=cwd or bulkhead.workspace,
            env={**bulkhead.env, "NODE_PATH": str(prepare.NODE_MODULES), **env}, text=True)
        bulkhead.started.append(self.client)

    def ask(self, method, parameters=None, patience_ms=200_000):
        print(json.dumps([method, parameters, patience_ms]), file=self.client.stdin, flush=True)
        return json.loads(self.client.stdout.readline())

    def call(self, name, **arguments):
        result = self.ask("callTool", {"name": name, "arguments": arguments})
        return result["isError"], result["content"][0]["text"]


def test_an_agent_works_within_the_operators_policy(bulkhead, serve):
    allowed, other = serve(echo), serve(echo)
    write(bulkhead.workspace, {"tool": "old\n"})
    (bulkhead.workspace / "tool").chmod(0o755)
    operators = bulkhead.detach("--name", "operators", "--no-workspace")
    agent = Agent(bulkhead, "--allow", f"{world.SERVER}:{allowed.port}", "--max-sandboxes", "1")
    assert len(agent.ask("listTools")["tools"]) == 8 and f":{allowed.port}" in agent.ask(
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
    assert agent.call("read_file", sandbox=box, path="/tmp/link")[1].startswith("root:")
    assert agent.call("read_file", sandbox=box, path="/tmp/big", offset=4, length=4) == (
        False, "3\n4\n\n[there is more from offset 8]")
    for path in "/bin/sh", "/etc", "absent":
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


def test_a_server_started_in_the_root_directory_takes_its_clients_root(bulkhead):
    project = bulkhead.workspace / "my project"
    write(project, {"plan": "monday\n"})
    for env, listing in ({"ROOT": project.as_uri()}, "plan\n"), ({}, ""):
        agent = Agent(bulkhead, cwd="/", **env)
        box = agent.call("create_sandbox")[1]
        bulkhead.detached.append(box)
        result = agent.ask("callTool", {"name": "run_command", "arguments": {
            "sandbox": box, "command": "ls /workspace; exit 3"}})
        assert result["structuredContent"] == {"exit_status": 3, "output": listing}


def test_long_commands_outlast_a_clients_patience_and_sandboxes_its_server(bulkhead):
    agent = Agent(bulkhead, PROGRESS="1")
    box = agent.call("create_sandbox")[1]
    bulkhead.detached.append(box)
    waited = agent.ask("callTool", {"name": "run_command", "arguments": {
        "sandbox": box, "command": "sleep 6; echo kept > note"}}, patience_ms=5000)
    assert waited["isError"] is False

    id = agent.call("start_command", sandbox=box, command="echo one; exec sleep 999")[1]
    wait_for(lambda: agent.call("check_command", sandbox=box, id=id) == (
        False, "one\n[still running]"))
    assert agent.call("check_command", sandbox=box, id=id, stop=True)[1].endswith(
        "[exit status 143]")
    assert "no such command" in agent.call("check_command", sandbox=box, id="../x")[1]

    agent.client.stdin.close()
    wait_for(lambda: b"exited" in bulkhead("ps").stdout)
    assert Agent(bulkhead, "--allow", "a.test").call("read_file", sandbox=box, path="note")[0]
    assert Agent(bulkhead).call("read_file", sandbox=box, path="note") == (False, "kept\n")


def test_a_client_of_2025_03_26_gets_that_version_and_its_batches(bulkhead):
    hello = {"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-03-26"}}
    batch = [{"id": 2, "method": "ping"}, {"method": "notifications/x"}, {"id": 3, "method": "x"}]
    first, second = map(json.loads, bulkhead(
        "mcp", "--accel", ACCEL, input=f"{json.dumps(hello)}\n{json.dumps(batch)}\n".encode()
    ).stdout.splitlines())
    assert first["result"]["protocolVersion"] == "2025-03-26"
    assert [each["id"] for each in second] == [2, 3]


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
