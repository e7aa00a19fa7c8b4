"""`bulkhead agent`, with busybox's shell for an agent."""
import json
import os
import re
import signal
import subprocess

import pytest

from support.kept import import_shell, record_of, succeed
from support.limits import slow
from support.product import ACCEL, assert_refused, own_lines, wait_for
from support.repositories import write
from support.terminal import Terminal

KEY = "made-up-key-Zq3vXk81Hw7Lr0"
PROFILE = f"""# A shell
accel {ACCEL}
user helper
sudo
setup echo setting up; echo "$RANDOM$RANDOM:$TODAY$SECOND_KEY$(ls /workspace)" >/made
allow api.world.test
secret-choice FIRST_KEY@api.world.test
secret-choice SECOND_KEY@api.world.test
secret-header FIRST_KEY=X-First
bring ~/.shell/NOTES.md
bring ~/.shell/absent
command exec sh
"""


@pytest.fixture
def profile(bulkhead):
    write(bulkhead.home, {".config/bulkhead/profiles/shell": PROFILE, ".shell/NOTES.md": "mine\n"})
    write(bulkhead.workspace, {"same": "1\n", "both": "1\n", "gone": "1\n"})
    bulkhead.env["SECOND_KEY"] = KEY
    yield bulkhead.home / ".config/bulkhead/profiles/shell"
    bulkhead.detached += [each["id"] for each in sandboxes(bulkhead)]


def sandboxes(bulkhead):
    return json.loads(bulkhead("ps", "--json").stdout)["sandboxes"]


def call(bulkhead, script, *options, status=0):
    result = bulkhead("agent", "shell", *options, "--", "-ec", script)
    assert result.returncode == status, result.stderr
    return result.stdout.decode(), result.stderr


def enter(bulkhead, *options):
    return bulkhead.spawn("agent", "shell", *options, stdin=subprocess.PIPE, bufsize=0)


def ask(process, script):
    process.stdin.write(f"{script}\n".encode())
    return process.stdout.readline().decode().strip()


def test_a_sandbox_lasts_from_call_to_call_whatever_changes_around_it(bulkhead, profile):
    out, err = call(bulkhead, """
        id -un; cat ~/.shell/NOTES.md; echo "$FIRST_KEY|$SECOND_KEY"
        cat /made; echo learnt >>~/.shell/NOTES.md; echo login >~/login
        echo guest | tee new >both; nslookup other.world.test >/dev/null || exit 3""",
                    "-e", "TODAY=first", status=3)
    user, notes, keys, made = out.splitlines()
    record, = sandboxes(bulkhead)
    name = record["name"]
    assert re.fullmatch(r"\d+:", made)
    assert (user, notes) == ("helper", "mine") and re.fullmatch(r"\|bulkhead_placeholder_\w+", keys)
    assert re.fullmatch(r"shell-workspace-\w{8}", name) and err.count("setting up\n") == 1
    assert (record["state"], record["synced"]) == ("exited", True)
    for words in ("denied other.world.test", "added     new", "modified  both",
                  f"bulkhead diff {name}", f"bulkhead apply {name}"):
        assert words in err
    assert "keeps the image" not in err

    write(bulkhead.workspace, {"same": "host\n", "both": "host\n"})
    (bulkhead.workspace / "gone").unlink()
    profile.write_text(PROFILE + "setup touch /newer\nuser other\nenv TODAY=yes\ndeny a.test\n")
    out, err = call(bulkhead, """id -un; echo "|$SECOND_KEY"; echo $TODAY; ls; test ! -e /newer
                                 cat /made same both new ~/login ~/.shell/NOTES.md""", "--refresh")
    assert out.split() == ["helper", keys, "yes", "both", "new", "same", made, "host", "guest",
                           "guest", "login", "mine", "learnt"]
    assert "both sides changed both" in err and f"`bulkhead rm {name}`" in err
    assert [each["id"] for each in sandboxes(bulkhead)] == [record["id"]]
    stored = (bulkhead.home / "state/sandboxes" / record["id"] / "specification").read_text()
    assert "a.test" in stored and KEY not in stored
    (bulkhead.workspace / "below").mkdir()
    assert_refused(bulkhead("agent", "shell", "--name", name, "--workspace", "below"),
                   "not this agent's for this directory")


@slow("boots four images")
def test_new_sandboxes_share_a_setup_until_it_is_refreshed(bulkhead, profile):
    first, _ = call(bulkhead, "cat /made")
    assert call(bulkhead, "cat /made", "--name", "second")[0] == first
    kept, err = call(bulkhead, "cat /made", "--refresh")
    assert kept == first and "keeps the image" in err
    refreshed, err = call(bulkhead, "cat /made", "--name", "third")
    assert refreshed != first and "setting up" not in err


def test_calls_at_once_share_one_run_which_ends_with_the_last_however_that_goes(bulkhead, profile):
    first, second = enter(bulkhead), enter(bulkhead)
    assert ask(first, "echo shared >/tmp/file; echo done") == "done"
    assert ask(second, "cat /tmp/file") == "shared"
    record, = sandboxes(bulkhead)
    for pid in first.pid, record["pid"]:
        assert KEY.encode() not in environment_of(pid)
    assert_refused(bulkhead("agent", "shell", "--deny", "a.test"), "other rules", "--name")
    first.stdin.close()
    assert first.wait(60) == 0
    assert ask(second, "echo late >late; echo done") == "done"
    second.send_signal(signal.SIGKILL)
    said = first.stderr.read() + second.stderr.read()
    assert said.count(b"setting up\n") == 1 and said.count(b"joining") == 1
    wait_for(lambda: record_of(bulkhead, record["id"])["state"] == "exited", 60)
    assert [(each["runs"], each["synced"]) for each in sandboxes(bulkhead)] == [(1, True)]
    assert succeed(bulkhead, "diff", "--summary", record["id"]).stdout == b"added     late\n"


def environment_of(pid):
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            return file.read()
    except PermissionError:
        return b""


def test_on_a_terminal_denials_wait_and_closing_it_ends_the_run(bulkhead, profile, scratch):
    profile.write_text(re.sub("setup .*", "", PROFILE))
    terminal = Terminal(bulkhead, scratch / "terminal")
    try:
        terminal.type("bulkhead agent shell; echo left with $?")
        terminal.expect("/workspace $")
        name = sandboxes(bulkhead)[0]["name"]
        terminal("new-window", "-d", "PS1='host> ' exec sh")
        terminal.press("-t", ":1", "bulkhead agent shell -- -c 'trap \"\" HUP; touch /tmp/in; "
                       "sleep 999'", "Enter")
        terminal("resize-window", "-x", "150", "-y", "40")
        terminal.type("until [ -e /tmp/in ]; do sleep 0.1; done; nslookup no.world.test; stty size")
        assert "denied" not in terminal.expect("40 150")
        terminal.type("exit 4")
        assert "denied no.world.test" in terminal.expect("left with 4")
        assert record_of(bulkhead, name)["state"] == "running"
    finally:
        terminal.close()
    wait_for(lambda: record_of(bulkhead, name)["state"] == "exited", 60)
    assert record_of(bulkhead, name)["synced"]


@slow("boots twice")
def test_without_a_key_it_names_the_variables_unless_a_login_was_chosen(bulkhead, profile):
    del bulkhead.env["SECOND_KEY"]
    bulkhead.env["FIRST_KEY"] = ""
    profile.write_text(re.sub("setup .*", "", PROFILE))
    assert_refused(bulkhead("agent", "shell"), "FIRST_KEY or SECOND_KEY", "--keyless")
    call(bulkhead, "echo login >~/login", "--keyless", "--no-workspace")
    assert call(bulkhead, 'cat ~/login; echo "$SECOND_KEY"', "--no-workspace")[0] == "login\n\n"


@pytest.mark.parametrize("agent, variables", [
    ("claude", ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"]),
    ("codex", ["OPENAI_API_KEY", "CODEX_ACCESS_TOKEN"]),
    ("gemini", ["GEMINI_API_KEY", "GOOGLE_CLOUD_ACCESS_TOKEN"])])
def test_a_shipped_agent_asks_for_its_key_before_it_fetches_anything(bulkhead, agent, variables):
    assert_refused(bulkhead("agent", agent), *variables)


@pytest.mark.parametrize("arguments, words", [
    ("agent", ["usage", "PROFILE"]),
    ("agent codx", ["did you mean 'codex'"]),
    ("agent shell -d", ["--detach", "run --profile"]),
    ("agent shell --workspace /", ["home directory"]),
    ("agent /dev/null", ["`command` line"]),
])
def test_wrong_usage(bulkhead, profile, arguments, words):
    assert_refused(bulkhead(*arguments.split()), *words)


@slow("boots five images")
def test_a_kept_setup_has_nothing_of_the_command_and_is_whole_or_absent(bulkhead, scratch):
    def run(*options):
        return bulkhead.run("--image", "base", "--setup", "echo ran; cat /word >/made",
                            "--setup", 'echo " $A $TOKEN" /workspace/* /copied* >>/made',
                            "--setup", "test $(cat /word) != broken", "--keep-setup", *options,
                            "--", "cat", "/made")

    def kept():
        listed = json.loads(bulkhead("image", "ls", "--json").stdout)["images"]
        return [each["digest"] for each in listed if each["name"].startswith("setup/")]
    write(bulkhead.workspace, {"private": ""})
    bulkhead.env["TOKEN"] = KEY
    import_shell(bulkhead, scratch, "base", "old")
    first = run("-e", "A=private", "--copy", "private:/copied", "--allow", "api.world.test",
                "--secret", "TOKEN@api.world.test")
    assert first.stdout == b"old   /workspace/* /copied*\n", first.stderr
    starts = [json.loads(log.read_text().partition("\n")[0])
              for log in (bulkhead.home / "state/events").iterdir()]
    assert {each["image"][:6]: len(each["secrets"]) for each in starts} == {"base": 0, "setup/": 1}
    again, before = run(), kept()
    assert again.stdout == first.stdout and "ran\n" not in again.stderr and len(before) == 1

    import_shell(bulkhead, scratch, "base", "broken")
    failed = run("--result", scratch / "result")
    assert (failed.returncode, failed.stdout, kept()) == (125, b"", before)
    assert "--setup failed" in own_lines(failed.stderr)[-1]
    assert json.loads((scratch / "result").read_text())["outcome"] == "setup-failed"
    import_shell(bulkhead, scratch, "base", "new")
    assert run().stdout.startswith(b"new ") and len(kept()) == 1
    assert len(list((bulkhead.home / "state/images").glob("*.squashfs"))) == 2


def test_a_setup_that_is_killed_leaves_no_result(bulkhead):
    process = bulkhead.spawn("run", "--accel", ACCEL, "--setup", "touch /half; echo ran; sleep 999",
                             "--keep-setup", "true")
    assert b"ran\n" in iter(process.stderr.readline, b"")
    os.kill(process.pid, signal.SIGKILL)
    wait_for(lambda: sandboxes(bulkhead) == [])
    assert json.loads(bulkhead("image", "ls", "--json").stdout)["images"] == []
