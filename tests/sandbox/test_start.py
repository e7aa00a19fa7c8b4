"""`start`: a kept sandbox runs again."""
import json
import os
import socket
import stat

import world
from nomad_cluster import free_ports
from support.bundles import export, problems
from support.inspected import VALUE
from support.kept import directory_of, inside, kill_everything, record_of, start, succeed
from support.product import assert_refused, wait_for
from support.servers import echo

FACTS = """id -u; nproc; free -m | awk '/Mem/ {print int($2 / 20)}'
           df /workspace | tail -1 | awk '{print $2}'
           hostname; echo "$A"; cat /sys/class/net/eth0/mtu /etc/hosts"""


def test_it_has_what_it_had_though_its_policy_file_has_changed(bulkhead, scratch, serve):
    allowed, denied = serve(echo), serve(echo)
    port, = free_ports(1)
    (scratch / "rules").write_text(f"allow {world.SERVER}:1-65535\n"
                                   f"deny {world.SERVER}:{denied.port}\n")
    odd = os.fsdecode(b"two\nlines=\xff")
    bulkhead.detach("--name", "w", "--cpus", "2", "--memory", "300M", "--disk", "40M", "--mtu",
                    "1400", "-u", "1000", "-e", f"A={odd}", "--label", "team=web", "--policy",
                    scratch / "rules", "-p", f"{port}:8080")
    succeed(bulkhead, "exec", "-u", "0", "w", "sh", "-c", "echo 10.0.0.1 db >> /etc/hosts")
    before = succeed(bulkhead, "exec", "w", "sh", "-c", FACTS).stdout
    assert before.startswith(b"1000\n2\n") and os.fsencode(odd) in before
    kill_everything(bulkhead, "w")
    (scratch / "rules").write_text("allow @public\n")
    box = start(bulkhead, "w", "--", "nc", "-lp", "8080", "-e", "echo", "served").stdout
    assert box.decode().strip() == record_of(bulkhead, "w")["id"]
    assert succeed(bulkhead, "exec", "w", "sh", "-c", FACTS).stdout == before
    assert inside(bulkhead, "w", f"echo hi | nc {world.SERVER} {allowed.port}") == "hi\n"
    assert bulkhead("exec", "w", "nc", world.SERVER, denied.port).returncode == 1
    assert bulkhead.events("denied")[0]["rule_from"] == "rules:2" and denied.accepted == 0
    assert record_of(bulkhead, "w")["labels"] == {"team": "web"}
    with socket.create_connection(("127.0.0.1", port)) as client:
        assert client.recv(100) == b"served\n"


def test_options_hold_for_one_run_and_a_setups_rules_and_grants_do_not_return(bulkhead):
    bulkhead.detach("--name", "w", "-e", "A=1", "-e", "B=2", "--setup", "echo once >> count",
                    "--setup-allow", "setup.test")
    succeed(bulkhead, "allow", "w", "granted.test")
    succeed(bulkhead, "stop", "w")
    start(bulkhead, "w", "-e", "B=3", "--cpus", "2")
    assert inside(bulkhead, "w", "echo $A$B; nproc; cat count") == "13\n2\nonce\n"
    assert [bulkhead.events("start")[1][key] for key in ("allow", "setup_allow")] == [[], []]
    succeed(bulkhead, "stop", "w")
    start(bulkhead, "w")
    assert inside(bulkhead, "w", "echo $A$B; nproc") == "12\n1\n"


def test_p5_secrets_are_taken_afresh_and_never_stored(bulkhead, network):
    bulkhead.env.update(TOKEN=VALUE, ALIAS=f"user:{VALUE}")
    bulkhead.detach("--name", "w", "--allow", "api.world.test", "--secret", "TOKEN@api.world.test",
                    "--secret", "MINTED@api.world.test", "--secret-header", "MINTED=X-Key",
                    "--secret-command", "MINTED=echo minted-by-hand", "-e", "ALIAS", "-e",
                    "PLAIN=readable", "--upstream-proxy", f"http://me:hunter2@{world.SERVER}:3128",
                    "--disk", "64M")
    placeholders = inside(bulkhead, "w", "echo $TOKEN $MINTED $ALIAS")
    succeed(bulkhead, "stop", "w")
    directory = directory_of(bulkhead, "w")
    stored = {path.name: path.read_bytes() for path in directory.iterdir() if path.name != "disk"}
    for secret in VALUE, "minted-by-hand", "hunter2", "aHVudGVyMg", "bWU6aHVudGVyMg":
        assert not [name for name, data in stored.items() if secret.encode() in data]
    assert [name for name, data in stored.items() if b"readable" in data] == ["specification"]
    assert stat.S_IMODE((directory / "specification").stat().st_mode) == 0o600
    del bulkhead.env["TOKEN"]
    assert_refused(bulkhead("start", "w"), "password", "--upstream-proxy")
    proxy = ["--upstream-proxy", f"http://me:other@{world.SERVER}:3128"]
    assert_refused(bulkhead("start", "w", *proxy), "TOKEN is not set")
    bulkhead.env["TOKEN"] = "a-newer-made-up-value"
    assert_refused(bulkhead("start", "w", *proxy), "--secret-command MINTED")
    start(bulkhead, "w", *proxy, "--secret-command", "MINTED=echo minted-anew")
    assert inside(bulkhead, "w", "echo $TOKEN $MINTED $ALIAS") == placeholders
    first, second = bulkhead.events("start")
    assert first["secrets"] == second["secrets"]


def test_its_events_and_output_go_on_after_a_crash_has_torn_both(bulkhead, scratch):
    box = bulkhead.detach("--name", "w", "sh", "-c", "echo first; sleep 600")
    wait_for(lambda: bulkhead("logs", "w").stdout)
    kill_everything(bulkhead, "w")
    with open(bulkhead.home / f"state/events/{box}.jsonl", "ab") as log:
        log.write(b'{"schema"')
    with open(directory_of(bulkhead, "w") / "output", "ab") as output:
        output.write(b"\1\xff\0\0\0torn")
    start(bulkhead, "w", "--", "echo", "second")
    wait_for(lambda: record_of(bulkhead, "w")["state"] == "exited")
    assert bulkhead("logs", "w").stdout == b"first\nsecond\n"
    events = map(json.loads, succeed(bulkhead, "events", "--json", "w").stdout.splitlines())
    assert [(each["event"], each.get("run"), each.get("torn_bytes")) for each in events] == [
        ("start", None, None), ("start", 2, 9), ("end", None, None)]
    assert problems(bulkhead, export(bulkhead, "w", name=scratch / "w.tar")[0]) == []


def test_starts_at_once_give_one_run(bulkhead):
    assert bulkhead.run("--name", "w", "true").returncode == 0
    bulkhead.detached.append("w")
    processes = [bulkhead.spawn("start", "w") for _ in range(4)]
    assert len({process.communicate()[0] for process in processes}) == 1
    assert [process.returncode for process in processes] == [0] * 4
    assert inside(bulkhead, "w", "echo up") == "up\n" and len(bulkhead.events("start")) == 2
    assert_refused(bulkhead("start", "w", "--", "true"), "running already", "exec -d")


def test_a_quarantined_sandbox_does_not_start(bulkhead):
    assert bulkhead.run("--name", "w", "true").returncode == 0
    for target in "w", "--all":
        succeed(bulkhead, "quarantine", target)
        assert_refused(bulkhead("start", "w"), "quarantine")
        succeed(bulkhead, "release", target)
    assert len(bulkhead.events("start")) == 1


def test_a_start_that_fails_loses_nothing(bulkhead, scratch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    assert bulkhead.shell("echo work > file", "--name", "w", "-p", f"{port}:80").returncode == 0
    with socket.create_server(("127.0.0.1", port)):
        assert_refused(bulkhead("start", "w", "--result", scratch / "result"), "cannot listen")
    assert json.loads((scratch / "result").read_text())["outcome"] == "error"
    assert bulkhead("start", "w", "--", "no-such-program").returncode == 127
    assert "writes_may_be_missing" not in record_of(bulkhead, "w")
    specification = directory_of(bulkhead, "w") / "specification"
    specification.write_bytes(specification.read_bytes() + b"gpu=all\0")
    assert_refused(bulkhead("start", "w"), "gpu", "upgrade")
    assert b"+work" in succeed(bulkhead, "diff", "w").stdout
