"""--copy, --bring and --image-command."""
import os

import pytest

from support.images import directory, file, oci_archive, shell, tar_of
from support.kept import succeed
from support.limits import MIB, write_with_hole
from support.product import assert_refused, own_lines
from support.repositories import write

KEY = "made-up-key-Zq3vXk81Hw7Lr0"
LIST = "find {} ! -type d | sort | while read -r f; do echo $f $(stat -c %U:%a $f) $(cat $f); done"


def test_copies_go_anywhere_and_belong_to_the_user(bulkhead):
    write(bulkhead.home, {"one": "1", "a:b": "2", "tree/below/auth.json": "3"})
    (bulkhead.home / "one").chmod(0o750)
    (bulkhead.home / "link").symlink_to("one")
    places = ["~/one:/etc/new/name", "~/link:/srv/", "~/a:b:/tmp", "~/tree:~/there", "~/one:here",
              "~/tree:~/there"]
    result = bulkhead.shell(LIST.format("/etc/new /srv /tmp ~ $PWD"),
                            "--sudo", *(f"--copy={each}" for each in places),
                            "--setup", "test ! -e /srv/link")
    assert result.stdout.decode().splitlines() == [
        "/etc/new/name user:750 1", "/home/user/there/below/auth.json user:644 3",
        "/srv/link user:750 1", "/tmp/a:b user:644 2", "/workspace/here user:750 1",
    ], result.stderr


@pytest.mark.parametrize("option, words", [
    ("--copy=file", ["HOSTPATH:GUESTPATH"]),
    ("--copy=absent:/x", ["absent", "No such file"]),
    ("--copy=.:/a/../b", ["without .."]),
    ("--copy=~/:/x", ["home directory"]),
    ("--copy=/dev/zero:/x", ["neither a file nor a directory"]),
    ("--bring=/etc/passwd", ["not in your home", "GUESTPATH"]),
    ("--image-command", ["no Entrypoint or Cmd"]),
])
def test_wrong_usage(bulkhead, option, words):
    assert_refused(bulkhead.run("-d", option), *words)


def test_no_credentials_are_brought_by_name_by_link_or_by_contents(bulkhead):
    home, token = bulkhead.home, "sk-ant-api03-" + "made0up1" * 6
    named = [".credentials.json", "auth.json", "oauth_creds.json", "settings.json", "config.toml",
             "skills/a/.env", "skills/a/.ssh/config"]
    write(home, {".ssh/notes": "private", "dotfiles/NOTES.md": "linked",
                 ".agent/skills/a/SKILL.md": "use sk-" + "x" * 40,
                 ".agent/skills/a/token.sh": f"KEY={token}", ".agent/skills/a/own.md": f"({KEY})",
                 ".agent/skills/a/pem": "-----BEGIN OPENSSH PRIVATE KEY-----",
                 **{f".agent/{name}": "private" for name in named}})
    for link, target in [(".agent/skills/keys", home / ".ssh"), (".agent/skills/up", "../../.ssh"),
                         (".agent/skills/b.md", "a/SKILL.md"), ("NOTES.md", "dotfiles/NOTES.md"),
                         ("rules", ".ssh"), ("LOGIN.md", ".agent/auth.json"), ("all", ".")]:
        (home / link).symlink_to(target)
    os.mkfifo(home / ".agent/skills/pipe")
    os.mkfifo(home / "pipe")
    write_with_hole(home / ".agent/large", b"", 16 * MIB + 1)
    write_with_hole(home / "largest", b"", 16 * MIB)
    bulkhead.env["TOKEN"] = KEY
    brought = [".agent", "NOTES.md", "rules", "LOGIN.md", "all", "pipe", "absent", "largest"]
    result = bulkhead.shell("wc -c <~/largest; rm -r ~/largest ~/.pki;" + LIST.format("~"),
                            *(f"--bring={home}/{each}" for each in brought),
                            "--allow", "a.world.test", "--secret", "TOKEN@a.world.test")
    assert result.stdout.decode().splitlines() == [
        str(16 * MIB), "/root/.agent/skills/a/SKILL.md root:644 use sk-" + "x" * 40,
        "/root/.agent/skills/b.md root:777 use sk-" + "x" * 40, "/root/NOTES.md root:644 linked",
    ], result.stderr
    told = "\n".join(own_lines(result.stderr))
    assert "auth.json stays outside" in told and "rules stays outside" in told
    assert "absent" not in told and token not in told


def test_an_images_own_command_runs_in_its_directory(bulkhead):
    config = {"Entrypoint": ["/bin/sh", "-c", 'echo "$PWD $0 $*"'], "Cmd": ["a b", "c"],
              "WorkingDir": "/app"}
    layer = tar_of(*shell(), directory("app"), file("app/x"))
    succeed(bulkhead, "image", "import", "-", "app", input=oci_archive([layer], config=config))
    saved = bulkhead.run("--image", "app", "--image-command", "--setup", ":", "--save-image",
                         "next")
    assert saved.stdout == b"/app a b c\n", saved.stderr
    given = bulkhead.run("--image", "next", "--image-command", "-w", "/bin", "--", "other")
    assert given.stdout == b"/bin other \n", given.stderr
