"""Sandboxes that outlive one command: exec, cp, ps, logs, stop, rm, ports, users and setup."""
import json
import os
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import world
from support.product import ACCEL, assert_refused, children, is_running, own_lines, wait_for
from support.servers import MIB, echo, read_all, seeded_bytes


def listed(bulkhead, *arguments):
    return json.loads(bulkhead("ps", "--json", *arguments).stdout)["sandboxes"]


def test_a_detached_sandbox_from_start_to_removal(bulkhead):
    sandbox = bulkhead.detach("--name", "work", "--label", "team=web", "sh", "-c", """
        trap 'echo last words; exit 5' TERM; echo out; echo err >&2; echo kept > file
        while :; do sleep 1; done 2> /dev/null""")
    record, = listed(bulkhead, "--label", "team=web")
    assert (record["id"], record["name"], record["state"]) == (sandbox, "work", "running")
    assert listed(bulkhead, "--label", "team=other") == []
    assert_refused(bulkhead.run("--name", "work", "true"), "already", "bulkhead rm work")
    assert_refused(bulkhead("rm", "work"), "running", "--force")
    follower = bulkhead.spawn("logs", "-f", sandbox[:6])
    assert follower.stdout.readline() == b"out\n"
    assert bulkhead("stop", "work").returncode == 0
    assert follower.communicate(timeout=30) == (b"last words\n", b"err\n")
    assert "exited (5)" in bulkhead("ps").stdout.decode()
    assert_refused(bulkhead("exec", "work", "true"), "not running")
    assert bulkhead("cp", "work:file", "copy").returncode == 0
    assert (bulkhead.workspace / "copy").read_text() == "kept\n"
    assert bulkhead("rm", "work").returncode == 0
    assert os.listdir(bulkhead.home / "state/sandboxes") == []
    assert (bulkhead.home / f"state/events/{sandbox}.jsonl").exists()
    assert_refused(bulkhead("logs", "work"), "no sandbox 'work'")


def test_a_command_that_cannot_start_is_not_detached(bulkhead):
    result = bulkhead.run("-d", "--name", "typo", "no-such-program")
    assert_refused(result, "no-such-program", status=127)
    assert result.stdout == b"" and listed(bulkhead) == []


def test_exec_is_like_a_local_process_and_several_run_at_once(bulkhead):
    box = bulkhead.detach("-e", "SHARED=from run", "--memory", "200M", "--disk", "64M")

    def execute(script, *options, **more):
        return bulkhead("exec", *options, box, "--", "sh", "-c", script, **more)
    stalled = bulkhead.spawn("exec", box, "yes")
    data = [seeded_bytes(MIB, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert [each.stdout
                for each in threads.map(lambda d: execute("cat", "-i", input=d), data)] == data
    result = bulkhead("exec", box, "-e", "OWN=1", "--", "sh", "-c",
                      "echo $SHARED $OWN; pwd >&2; exit 3")
    assert (result.returncode, result.stdout, result.stderr) == (3, b"from run 1\n", "/workspace\n")
    assert execute("sleep 1234 & echo started").stdout == b"started\n"
    assert execute("sleep 4321", "--timeout", "1s").returncode == 124
    wait_for(lambda: b"4321" not in execute("ps -o args | grep ^sleep").stdout)
    assert execute("ps -o args | grep ^sleep").stdout == b"sleep 1234\n"
    scores = execute("cat /proc/$PPID/oom_score_adj /proc/$$/oom_score_adj").stdout
    assert scores == b"-1000\n0\n"
    assert_refused(bulkhead("exec", box, "absent"), "not found", status=127)
    assert_refused(execute("""awk 'BEGIN { for (s = "x"; ; s = s s) k[n++] = s }'"""), "memory",
                   status=137)
    assert execute("sleep 1; pidof yes && pidof sleep").returncode == 0, "a bystander was killed"
    assert_refused(execute("cat /dev/zero > big"), "disk is full", "--disk", status=1)
    assert bulkhead("rm", "-f", box).returncode == 0
    assert b"the sandbox ended" in stalled.communicate(timeout=30)[1] and stalled.returncode == 125


def test_cp_goes_both_ways_as_cp_does(bulkhead, scratch):
    box = bulkhead.detach("--no-workspace")
    (scratch / "dir/sub").mkdir(parents=True)
    (scratch / "dir/sub/file").write_text("one")
    (scratch / "tool").write_text("two")
    (scratch / "tool").chmod(0o755)
    for source, target in [("dir", ""), ("dir", "renamed"), ("dir/.", "/opt/new/"),
                           ("tool", "dir/sub"),
                           ("tool", "dir/sub/file"), ("tool", "a/b/c")]:
        result = bulkhead("cp", f"{scratch}/{source}", f"{box}:{target}")
        assert result.returncode == 0, result.stderr
    found = bulkhead("exec", box, "sh", "-c", "grep -r . /opt . | sort; test -x a/b/c")
    assert found.returncode == 0 and found.stdout.decode().split() == [
        "./a/b/c:two", "./dir/sub/file:two", "./dir/sub/tool:two", "./renamed/sub/file:one",
        "/opt/new/sub/file:one"]
    for source, target in [("renamed", "."), ("/opt/new", "other"), ("dir/.", "flat"),
                           ("a/b/c", "d")]:
        assert bulkhead("cp", f"{box}:{source}", target).returncode == 0
    assert sorted(str(path.relative_to(bulkhead.workspace))
                  for path in bulkhead.workspace.rglob("*")
                  if path.is_file()) == ["d", "flat/sub/file", "flat/sub/tool", "other/sub/file",
                                         "renamed/sub/file"]
    assert_refused(bulkhead("cp", f"{box}:absent", "."), "no absent")
    assert_refused(bulkhead("cp", f"{box}:a/b/c", ".git"), ".git")
    assert_refused(bulkhead("cp", "d", "e"), "NAME:PATH")


def test_a_published_port_carries_many_connections(bulkhead, network):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_refused(bulkhead.run("-p", f"{port}:80", "true"), str(port), "in use")
    box = bulkhead.detach("-p", f"{port}:7", "nc", "-ll", "-p", "7", "-e", "cat")
    wait_for(lambda: b":0007 " in bulkhead("exec", box, "sh", "-c", "cat /proc/net/tcp*").stdout)

    def echoed(data):
        with socket.create_connection(("127.0.0.1", port)) as peer, ThreadPoolExecutor(1) as reader:
            answer = reader.submit(read_all, peer)
            peer.sendall(data)
            peer.shutdown(socket.SHUT_WR)
            return answer.result(60) == data
    assert echoed(seeded_bytes(4 * MIB)) and all(echoed(b"%d" % i) for i in range(130))
    assert socket.socket().connect_ex((world.HOST, port)) != 0


def test_the_user_owns_the_workspace(bulkhead):
    (bulkhead.workspace / "file").write_text("")
    box = bulkhead.detach("--user", "nobody")
    assert bulkhead("exec", box, "sh", "-c",
                    "id -u; stat -c %U . file; touch /etc/x").stdout.split() == [
        b"65534", b"nobody", b"nobody"]
    assert bulkhead("exec", "-u", "7:8", box, "id").stdout.startswith(b"uid=7 gid=8")
    assert bulkhead("exec", "-u", "root", box, "sh", "-c", "echo $HOME").stdout == b"/root\n"
    assert_refused(bulkhead("exec", "-u", "stranger", box, "true"), "no user 'stranger'")


def test_work_survives_a_timeout_and_a_crash_and_only_leftovers_are_swept(bulkhead):
    named = bulkhead.start_shell("echo saved > a; sync; echo ready; sleep 1000", "--name",
                                 "crashed")
    unnamed = bulkhead.start_shell("echo ready; sleep 1000")
    stubborn = bulkhead.detach("--name", "stubborn", "sh", "-c",
                               "trap '' TERM; echo unsynced > a; sleep 1000")
    assert len(listed(bulkhead)) == 3
    for process in named, unnamed:
        helpers = children(process.pid)
        process.send_signal(signal.SIGKILL)
        wait_for(lambda: process.poll() and not any(map(is_running, helpers.values())))
    assert bulkhead("stop", "--time", "0.2s", stubborn).returncode == 0
    assert [(each["name"], each["state"]) for each in listed(bulkhead)] == [
        ("crashed", "crashed"), ("stubborn", "exited")]
    assert len(os.listdir(bulkhead.home / "state/sandboxes")) == 2
    assert b"+saved" in bulkhead("diff", "crashed").stdout
    assert b"+unsynced" in bulkhead("diff", "stubborn").stdout


def test_a_setups_grants_and_flows_end_with_it(bulkhead, serve):
    server = serve(echo)
    result = bulkhead.shell(f"echo command | nc {world.SERVER} {server.port}", "--setup-allow",
                            f"{world.SERVER}:{server.port}", "--setup",
                            f"(echo setup; sleep 1000) | nc {world.SERVER} {server.port} > got & "
                            "until grep setup got; do sleep 0.1; done")
    assert result.stdout == b"" and "\nsetup\n" in result.stderr and server.accepted == 1
    assert "denied" in own_lines(result.stderr)[0]
    kinds = [event["event"] for event in bulkhead.events()]
    assert kinds.index("connect") < kinds.index("setup-ended") < kinds.index("denied")


def test_a_setups_result_is_kept_as_an_image_that_no_later_job_can_change(bulkhead):
    (bulkhead.workspace / "private").write_text("")
    result = bulkhead.shell("echo poison > /opt/tool", "--save-image", "ready", "--setup", """
        mkdir /opt; echo good > /opt/tool; ln /opt/tool /opt/same; ln -s tool /opt/link
        chown 7:8 /opt/tool; chmod 4755 /opt/tool; rm /bin/vi""")
    assert result.returncode == 0, result.stderr
    result = bulkhead.shell("cat /opt/link; stat -c '%u %g %a %h' /opt/tool; "
                            "ls /bin/vi /workspace/*",
                            "--image", "ready", "--no-workspace")
    assert result.stdout == b"good\n7 8 4755 2\n"


def test_a_failed_setup_runs_and_saves_nothing(bulkhead):
    result = bulkhead.shell("echo ran", "--setup", "exit 3", "--save-image", "broken", "--out", "x",
                            "--result", "r.json")
    assert_refused(result, "--setup failed with status 3")
    assert result.stdout == b"" and b"broken" not in bulkhead("image", "ls").stdout
    assert json.loads((bulkhead.workspace / "r.json").read_text())["outcome"] == "setup-failed"


def test_a_shell_in_tmux(bulkhead, scratch):
    def tmux(*arguments):
        return subprocess.check_output(["tmux", "-f", "/dev/null", "-S", scratch / "tmux",
                                        *arguments],
                                       env={**bulkhead.env, "SHELL": "/bin/sh"}, text=True)

    def expect(text, *keys):
        tmux("send-keys", *keys) if keys else None
        try:
            wait_for(lambda: re.search(text, tmux("capture-pane", "-p")), 90)
        except AssertionError:
            pytest.fail(f"{text} never showed on this screen:\n{tmux('capture-pane', '-p')}")

    def modes():
        return tmux("display", "-p",
                    "#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{scroll_region_upper}")
    prompt = r"(?s:.*)/workspace #\s*\Z"
    tmux("new-session", "-d", "-x", "90", "-y", "30", "-c", bulkhead.workspace)
    try:
        expect("/workspace #",
               f"stty -g > before; {bulkhead.program[0]} run -qit --accel {ACCEL} --out note sh; "
               "echo status=$?; stty -g > after; echo left-$((6*7))", "Enter")
        expect("30 90" + prompt, "stty size", "Enter")
        expect("- note", "vi note", "Enter")
        assert modes().startswith("1 ")
        expect("typed", "ityped")
        tmux("send-keys", "Escape")
        expect(r"- note \[Modified]")
        expect("30 90" + prompt, ":wq", "Enter")
        tmux("resize-window", "-x", "100", "-y", "40")
        expect("40 100" + prompt, "until stty size | grep ^40; do sleep .1; done", "Enter")
        expect("up-2", """awk 'BEGIN { print "up-" 1+1 } { print "on-" 1+2 }'""", "Enter")
        expect("Stopped" + prompt, "C-z")
        expect(r"fg\n(.*\n)*awk", "fg", "Enter")
        expect("on-3", "Enter")
        # Not its echo, which the guest's kernel leaves out if the shell is quick to turn that off.
        expect("on-3" + prompt, "C-c")
        expect("was-130" + prompt, "echo was-$?", "Enter")
        expect("left-42", r"printf '\033[?1049h\033[?25l\033[?1000h\033[5;9r'; exit 4", "Enter")
        assert modes() == "0 1 0 0\n" and "status=4" in tmux("capture-pane", "-p")
    finally:
        tmux("kill-server")
    assert (bulkhead.workspace / "before").read_text() == (bulkhead.workspace / "after").read_text()
    assert (bulkhead.workspace / "bulkhead-out/note").read_text() == "typed\n"
