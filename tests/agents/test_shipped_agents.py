"""The shipped profiles, unchanged, with the agents' real packages and a mock of each model."""
import json
import os
import subprocess

import pytest

import prepare_agents
from support.agent_services import DONE, Services
from support.kept import succeed
from support.product import ACCEL, PLAIN, wait_for
from support.repositories import commit_all, write
from support.terminal import Terminal

pytestmark = [pytest.mark.timeout(3600), pytest.mark.skipif(
    not (os.environ.get("BULKHEAD_TEST_SLOW") and prepare_agents.ROOT_TAR.exists()),
    reason="takes minutes and 500 MB of downloads; install micromamba, set BULKHEAD_TEST_SLOW=1")]

KEY = "made0up1Zq3vXk81Hw7Lr0made0up1Zq3vXk81"
PATIENCE = int(os.environ.get("BULKHEAD_TEST_PATIENCE") or 1500)
AGENTS = {
    "codex": dict(variable="OPENAI_API_KEY", key=f"sk-proj-{KEY}", header="Authorization",
                  notes=".codex/AGENTS.md", login=".codex/auth.json", ready="Ask Codex",
                  leave="/quit"),
    "gemini": dict(variable="GEMINI_API_KEY", key=f"AIza{KEY}", header="x-goog-api-key",
                   notes=".gemini/GEMINI.md", login=".gemini/oauth_creds.json",
                   ready="Type your message", leave="/quit"),
    "claude": dict(variable="ANTHROPIC_API_KEY", key=f"sk-ant-api03-{KEY}", header="x-api-key",
                   notes=".claude/CLAUDE.md", login=".claude/.credentials.json",
                   ready="bypass permissions on", leave="/exit"),
}


@pytest.fixture
def services(bulkhead, network, scratch):
    bulkhead.program = [PLAIN / "bulkhead"]
    succeed(bulkhead, "image", "import", prepare_agents.ROOT_TAR, "node:22-bookworm")
    started = Services(bulkhead, scratch / "services")
    yield started
    started.close()


def work(terminal, name, command):
    """One call, in which the model has the agent run that command. Returns the last screen."""
    terminal.type("clear")
    wait_for(lambda: "left with" not in terminal.screen())
    terminal.type(f"bulkhead agent {name} --accel {ACCEL} "
                  f"--upstream-ca {prepare_agents.AUTHORITY}; echo left 'with' $?")
    terminal.expect(AGENTS[name]["ready"], PATIENCE, unless="left with")
    terminal.submit(f"run: {command} (end)")
    assert "bulkhead: denied" not in terminal.expect(DONE, PATIENCE, unless="left with")
    terminal.submit(AGENTS[name]["leave"])
    screen = terminal.expect("left with", PATIENCE)
    assert "left with 0" in screen
    return screen


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_commits_and_goes_on_in_the_next_call(bulkhead, services, scratch, name):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=bulkhead.workspace, text=True,
                                       env={**bulkhead.env, "PATH": f"{PLAIN}:/usr/bin:/bin"})
    agent = AGENTS[name]
    write(bulkhead.home, {agent["notes"]: "Call me Ishmael.\n", agent["login"]: f'"{KEY}"',
                          ".gitconfig": "[user]\nname = Test\nemail = test@example.com\n"})
    write(bulkhead.workspace, {"plan": "monday\n"})
    commit_all(bulkhead.workspace)
    bulkhead.env[agent["variable"]] = agent["key"]
    terminal = Terminal(bulkhead, scratch / "terminal")
    try:
        screen = work(terminal, name, "git switch -c fix; (id -un; sudo id -un; cat plan) >seen; "
                      f"env >~/kept; cat ~/{agent['login']} >>~/kept; git add seen; "
                      "git commit -m Monday; getent hosts elsewhere.test")
        record, = json.loads(bulkhead("ps", "--json").stdout)["sandboxes"]
        sandbox = record["name"]
        bulkhead.detached.append(sandbox)
        assert f"git fetch bulkhead::{sandbox} fix:fix" in screen
        assert "denied elsewhere.test" in screen and f"bulkhead apply {sandbox}" in screen
        git("fetch", f"bulkhead::{sandbox}", "fix:fix")
        assert git("show", "fix:seen") == "agent\nroot\nmonday\n"

        write(bulkhead.workspace, {"plan": "tuesday\n"})
        work(terminal, name, "cat plan ~/kept >seen; git commit -m Tuesday seen")
    finally:
        terminal.close()
    git("fetch", f"bulkhead::{sandbox}", "fix:fix")
    assert git("log", "--format=%s", "fix") == "Tuesday\nMonday\nfirst\n"
    seen = git("show", "fix:seen")
    assert seen.startswith("tuesday\n") and "HOME=/home/agent" in seen and KEY not in seen
    asked = [(headers, body) for _, _, headers, body in services.seen if "(end)" in body]
    assert all(headers[agent["header"]].endswith(agent["key"]) for headers, _ in asked)
    assert any("Call me Ishmael." in body for _, body in asked)
    fetched = [path for _, path, _, _ in services.seen if path.endswith(".tgz")]
    assert fetched and len(fetched) == len(set(fetched))
