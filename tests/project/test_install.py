"""What `meson install` leaves. `./dev package --check` tries the packages in new systems."""
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.images import as_another_user
from support.product import PLAIN, wait_for

ROOT = Path(__file__).resolve().parents[2]


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def prefix():
    with tempfile.TemporaryDirectory(dir="/tmp") as place:
        os.chmod(place, 0o755)
        output("meson", "install", "-C", PLAIN, "--no-rebuild", "--destdir", place)
        yield Path(place) / "usr/local"


@pytest.fixture(scope="module")
def options():
    """By command. Read apart from the generator's patterns, so that a gap in those shows."""
    names = {name for source in ROOT.glob("src/cli/*.c")
             for name in re.findall(r'^    \.name = "([a-z -]+)",$', source.read_text(), re.M)}
    assert {"run", "gate serve"} < names
    return {name: set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)",
                                 output(PLAIN / "bulkhead", *name.split(), "--help"), re.M))
            for name in names}


@pytest.fixture
def shell_env(prefix, bulkhead):
    """The installed program, with one image and one sandbox in its lists."""
    (bulkhead.home / "bulkhead").write_text(f"""#!/bin/sh
        case $* in
        ps) printf 'ID NAME\\n01 work\\n02 -\\n';;
        'image ls') {prefix}/bin/bulkhead image ls; echo python:3.12 1M;;
        esac""")
    (bulkhead.home / "bulkhead").chmod(0o755)
    return {**bulkhead.env, "PATH": f"{bulkhead.home}:{bulkhead.env['PATH']}", "TERM": "xterm"}


def needs(path):
    if not shutil.which(path) and not os.path.exists(path):
        pytest.skip(f"needs {path}")


def test_a_user_runs_the_installed_program(prefix, bulkhead, scratch):
    user = as_another_user(bulkhead, scratch)
    bulkhead.program = [prefix / "bin/bulkhead"]
    result = bulkhead.shell("uname > made", "--out", "made", **user)
    assert result.returncode == 0, result.stderr
    assert (bulkhead.workspace / "bulkhead-out/made").read_text() == "Linux\n"
    found = {each["name"] for each in json.loads(bulkhead("doctor", "--json").stdout)["checks"]
             if each["status"] == "ok" and "libexec" in each["detail"]}
    assert found == set(os.listdir(prefix / "libexec/bulkhead"))


def test_every_command_has_a_page_with_every_option(prefix, options):
    needs("man")
    pages = {path.stem: subprocess.run(
        ["man", "--warnings", "--local-file", path], capture_output=True, text=True,
        env={"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8"})
        for path in prefix.glob("share/man/man1/*")}
    assert not any(each.stderr or each.returncode for each in pages.values())
    overview = pages.pop("bulkhead").stdout
    assert "bulkhead::" in pages.pop("git-remote-bulkhead").stdout
    assert len(pages) == len(options)
    for name, expected in options.items():
        page = "bulkhead-" + name.replace(" ", "-")
        assert f"{page}(1)" in overview
        assert set(re.findall(r"^ {7}(?:-\w, )?(--[\w-]+)", pages[page].stdout, re.M)) >= expected
        assert f"bulkhead {name}" in " ".join(pages[page].stdout.partition("EXAMPLE")[2].split())


def test_bash_completes(prefix, options, shell_env):
    needs("/usr/share/bash-completion/bash_completion")
    expected = {"ga": {"gate"}, "image ": {"pull", "import", "ls", "rm"},
                "run --accel ": {"auto", "kvm", "tcg"}, "run --accel=t": {"tcg"},
                "run --image b": {"busybox"}, "image rm python:": {"3.12"},
                "exec -u root ": {"work", "02"}, "run -- ls --": set(), "run --cpus ": set(),
                **{f"{name} --": each for name, each in options.items()}}
    answers = output("bash", "-c", f"""
        source /usr/share/bash-completion/bash_completion
        source {prefix}/share/bash-completion/completions/bulkhead
        for typed; do
            COMP_LINE="bulkhead $typed" COMP_POINT=${{#COMP_LINE}}
            read -ra COMP_WORDS <<< "$(sed 's/[=:]/ & /g' <<< "$COMP_LINE")"
            [[ $typed != *' ' ]] || COMP_WORDS+=('')
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)) COMPREPLY=()
            _bulkhead
            echo "${{COMPREPLY[*]}}"
        done""", "bash", *expected, env=shell_env)
    assert dict(zip(expected, (set(line.split()) for line in answers.splitlines()))) == expected


def test_zsh_completes_in_a_terminal(prefix, options, shell_env, bulkhead, scratch):
    needs("zsh")
    needs("tmux")
    (bulkhead.home / ".zshrc").write_text(
        f"fpath=({prefix}/share/zsh/site-functions $fpath); autoload compinit; compinit -uD\n"
        "PS1='ready '\n")

    def tmux(*arguments):
        return output("tmux", "-S", scratch / "tmux", *arguments, env=shell_env)

    def offered(typed, *words):
        tmux("send-keys", "C-u", "C-l", f"bulkhead {typed}", "Tab")
        wait_for(lambda: all(word in tmux("capture-pane", "-p") for word in words))

    tmux("new-session", "-d", "-x", "200", "-y", "100", "zsh")
    try:
        wait_for(lambda: "ready" in tmux("capture-pane", "-p"))
        offered("", "doctor", "Run a command in a fresh microVM", "pull, import")
        offered("gate ch", "bulkhead gate check")
        offered("run --", *options["run"])
        offered("run --accel k", "--accel kvm")
        offered("run --image p", "--image python:3.12")
        offered("exec -it w", "-it work")
    finally:
        tmux("kill-server")


def test_the_units_are_valid_and_name_the_installed_program(prefix, scratch):
    needs("systemd-analyze")
    for unit in prefix.glob("lib/systemd/system/*"):
        (scratch / unit.name).write_text(unit.read_text().replace("/usr/local", str(prefix)))
    units = sorted(scratch.glob("bulkhead-*"))
    assert len(units) == 4
    result = subprocess.run(["systemd-analyze", "verify", "--man=no", *units], text=True,
                            capture_output=True)
    assert result.returncode == 0 and "bulkhead" not in result.stderr, result.stderr
