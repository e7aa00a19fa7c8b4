"""The workspace as a disk under an overlay: how it behaves, and what `diff` finds in it."""
import json
import os
import pty
import random
import subprocess

import pytest

from support.kept import directory_of, files_of, inside, start, succeed
from support.kernels import small_kernel_tree
from support.product import ACCEL, PLAIN, assert_refused
from support.repositories import commit_all, git, write
from support.servers import MIB

LOCAL = r"""
import ctypes, os, struct
libc = ctypes.CDLL(None)
watcher = libc.inotify_init()
libc.inotify_add_watch(watcher, b"dir", 2)
inode = os.stat("dir/a").st_ino
assert os.stat("dir/a").st_mtime_ns == 1500000000123456789
assert len({os.stat(each).st_dev for each in (".", "dir", "dir/a")}) == 1
with open("dir/a", "a") as file:
    file.write("more")
assert os.read(watcher, 100)[16:18] == b"a\0"
os.link("dir/b", "link")
open("link", "w").write("both")
os.rename("dir", "moved")
os.system("sync; echo 2 > /proc/sys/vm/drop_caches")
assert os.stat("moved/a").st_ino == inode and open("moved/b").read() == "both"
assert os.path.samefile("link", "moved/b")
assert all(each.inode() == each.stat(follow_symlinks=False).st_ino for each in os.scandir("moved"))
"""


def changes(bulkhead, *arguments):
    found = json.loads(succeed(bulkhead, "diff", "--json", *arguments).stdout)
    return {each["path"]: each["change"] for each in found["changes"]}, found["ignored"]


def test_it_behaves_as_a_local_file_system(bulkhead, debian):
    write(bulkhead.workspace, {"dir/a": "a", "dir/b": "b", "dir/c": "c"})
    os.utime(bulkhead.workspace / "dir/a", ns=(0, 1500000000123456789))
    result = bulkhead.run(*debian, "python3", "-c", LOCAL)
    assert result.returncode == 0, result.stderr


def test_the_first_git_status_reads_no_file(bulkhead, debian):
    write(bulkhead.workspace, {"same": "old", "edited": "old"})
    for name in "same", "edited":
        os.utime(bulkhead.workspace / name, (1500000000, 1500000000))
    commit_all(bulkhead.workspace)
    result = bulkhead.shell("printf new > edited; git diff-files --name-only", *debian)
    assert result.stdout == b"edited\n"


def test_every_name_in_a_crowded_directory_is_found(bulkhead):
    """Its entries fill many blocks, and some sort before the dot."""
    chance = random.Random(1)
    names = {"".join(chance.choices("!#+-.aZ_é~", k=chance.choice([3, 9, 120])))
             for _ in range(900)}
    write(bulkhead.workspace, {f"d/{name}": name for name in names})
    result = bulkhead.shell("cd d; cat -- $(ls -A) | wc -c; ls -A | wc -l")
    assert result.stdout.split() == [b"%d" % len("".join(names).encode()), b"%d" % len(names)]


def test_it_belongs_to_a_user_whom_the_setup_adds_in_every_run(bulkhead):
    write(bulkhead.workspace, {"dir/old": "old\n"})
    bulkhead.detach("--name", "w", "-u", "dev", "--setup",
                    "echo dev:x:1234:5678::/tmp:/bin/sh >> /etc/passwd; echo made > dir/made")
    for _ in range(2):
        assert inside(bulkhead, "w", "stat -c %u:%g . dir dir/* | uniq") == "1234:5678\n"
        succeed(bulkhead, "stop", "w")
        start(bulkhead, "w")
    assert changes(bulkhead, "w") == ({"dir/made": "added"}, 0)


def test_a_template_holds_nothing_of_the_workspace_that_it_was_made_for(bulkhead):
    templates = bulkhead.without_templates()
    write(bulkhead.workspace, {"private": "a word of the first user's"})
    assert bulkhead.run("--name", "w", "cat", "private").returncode == 0
    succeed(bulkhead, "diff", "w")
    saved = [path.read_bytes() for path in templates.iterdir()]
    assert len(saved) == 2 and not [each for each in saved if b"first user's" in each]


def test_p11_a_sandbox_without_its_layer_is_not_taken_for_an_emptied_one(bulkhead):
    write(bulkhead.workspace, {"file": "old\n"})
    assert bulkhead.run("--name", "w", "true").returncode == 0
    (directory_of(bulkhead, "w") / "workspace").unlink()
    for command in "apply", "start":
        assert_refused(bulkhead(command, "w"), "workspace's disk")
    assert b"bulkhead manifest 2\n" in (directory_of(bulkhead, "w") / "manifest").read_bytes()


def test_a_kernel_without_erofs_takes_the_files_one_by_one(bulkhead, scratch):
    kernel = small_kernel_tree(scratch / "kernel", without="erofs")
    bulkhead.without_templates()
    (bulkhead.home / "cache/kernels").unlink()
    write(bulkhead.workspace, {".gitignore": "*.o", "a": "old\n", "gone": ""})
    bulkhead.detach("--name", "w", "--kernel", kernel, "--cold", "-u", "1000")
    inside(bulkhead, "w", "! grep ^workspace /proc/mounts; echo new > a; rm gone; touch a.o")
    write(bulkhead.workspace, {"b": "host\n"})
    succeed(bulkhead, "sync", "w")
    assert changes(bulkhead, "w") == ({"a": "modified", "gone": "deleted"}, 1)


def test_only_what_changed_is_fetched(bulkhead):
    """The host's unpacker takes no file as large as the one that is left alone."""
    write(bulkhead.workspace, {"dir/small": "old\n", "dir/large": "x" * 20 * MIB})
    bulkhead.detach("--name", "w")
    inside(bulkhead, "w", "echo new > dir/small")
    bulkhead.program[:0] = ["prlimit", f"--fsize={MIB}:unlimited"]
    assert changes(bulkhead, "w") == ({"dir/small": "modified"}, 0)


@pytest.mark.parametrize("seed", range(3))
def test_after_any_edits_apply_makes_the_host_like_the_guest(bulkhead, scratch, seed):
    chance = random.Random(seed)
    paths = [f"{a}{b}{c}" for a in "ab" for b in ("", "/a", "/b") for c in ("", "/a", "/f")]
    write(bulkhead.workspace, {f"{a}/{b}/{c}": a + b + c for a in "ab" for b in "ab" for c in "af"})
    bulkhead.detach("--name", "w")
    for round in range(4):
        edits = [chance.choice(["rm -r {0}", "mv {0} {1}", "mv {0} {1}", "mkdir -p {0}",
                                "echo {2} >> {0}", "rm -rf {0}; echo {2} > {0}", "ln {0} {1}",
                                "rm -rf {0}; mkdir {0}"]).format(*chance.sample(paths, 2), round)
                 for _ in range(8)]
        inside(bulkhead, "w", "set +e;" + ";".join(edits) + "; true")
        if round == 3:
            succeed(bulkhead, "stop", "w")
        succeed(bulkhead, "apply", "w")
        succeed(bulkhead, "cp", "w:.", scratch / f"truth{round}")
        subprocess.check_call(["diff", "-r", scratch / f"truth{round}", bulkhead.workspace])


def test_what_git_ignores_cannot_block_the_way_back(bulkhead):
    write(bulkhead.workspace, {".gitignore": "target/\n*.log\n", "a.c": "old\n",
                               "kept.log": "old\n"})
    write(bulkhead.home, {".config/git/ignore": "*.core"})
    git(bulkhead.workspace, "init", "-q")
    git(bulkhead.workspace, "add", "-f", "kept.log")
    bulkhead.detach("--name", "w", "--disk", "64M")
    inside(bulkhead, "w", f"""echo new | tee a.c kept.log > new.log; mkdir target
        truncate -s 100M target/sparse a.core; cd target; mkdir -p {"d/" * 300}
        for i in $(seq 30); do mkdir {"l" * 200}; cd -P {"l" * 200} || break; done""")
    assert changes(bulkhead, "w") == ({"a.c": "modified", "kept.log": "modified"}, 3)
    inside(bulkhead, "w", "truncate -s 100M big")
    assert changes(bulkhead, "w", "a.c")[0] == {"a.c": "modified"}
    succeed(bulkhead, "apply", "--include-ignored", "w", "new.log")
    inside(bulkhead, "w", "rm big; echo newer > new.log")
    succeed(bulkhead, "apply", "w")
    assert (bulkhead.workspace / "new.log").read_text() == "newer\n"


@pytest.mark.parametrize("seed", range(60))
def test_the_guest_ignores_what_git_ignores(scratch, seed):
    chance = random.Random(seed)
    names = ["a", "b", "ab", "a.o", "[a]", "a b", "#a", "!a"]
    globs = ["a", "b", "*", "**", "a*", "*.o", "?b", "[ab]", "[!a]", r"\[a]", r"a\ b", r"\#a"]
    files = {"/".join(chance.choices(names, k=chance.randint(0, 3)) + [chance.choice(names) + end])
             for _ in range(60) for end in ["", "b"]}
    files = {each for each in files if not any(other.startswith(each + "/") for other in files)}
    write(scratch, dict.fromkeys(files, ""))
    for directory in "", "a/", "a/b/":
        lines = [chance.choice(["", "", "!", "/", "#"]) + "/".join(
            chance.choices(globs, k=chance.choice([1, 1, 2, 3])))
            + chance.choice(["", "", "/", " "]) for _ in range(chance.randint(1, 4))]
        if (scratch / directory).is_dir():
            text = chance.choice(["", "\ufeff"]) + chance.choice(["\n", "\r\n"]).join(lines)
            write(scratch, {f"{directory}.gitignore": text})
    ours = subprocess.check_output([PLAIN / "tests/list-unignored"], cwd=scratch, text=True)
    git(scratch, "init", "-q")
    gits = subprocess.check_output(["git", "ls-files", "-z", "--others",
                                    "--exclude-per-directory=.gitignore"], cwd=scratch, text=True)
    assert set(ours.splitlines()) == set(gits.split("\0")[:-1])


def test_progress_shows_on_a_terminal_and_nowhere_else(bulkhead):
    (bulkhead.workspace / "large").write_bytes(bytes(300 * MIB))
    assert "copying" not in succeed(bulkhead, "run", "--accel", ACCEL, "true").stderr
    ours, theirs = pty.openpty()
    assert bulkhead.run("true", stderr=theirs).returncode == 0
    shown = os.read(ours, 65536)
    assert b"copying the workspace: " in shown and shown.endswith(b"\r\x1b[K")


def test_a_workspace_whose_path_is_not_utf_8_can_be_reviewed(bulkhead, scratch):
    project = scratch / os.fsdecode(b"caf\xe9")
    write(project, {"file": "old\n"})
    assert bulkhead.shell("echo new > file", "--name", "w", "--workspace", project).returncode == 0
    start(bulkhead, "w")
    succeed(bulkhead, "apply", "w")
    assert files_of(project) == {"file": "new\n"}


def test_git_applies_a_patch_of_any_contents_and_people_can_still_read_it(bulkhead, scratch):
    for name, contents in {"crlf": b"one\r\n", "latin": b"caf\xe9\n", "binary": b"\0" * 999,
                           "gone": b"\0\1", "empty": b""}.items():
        (bulkhead.workspace / name).write_bytes(contents)
    commit_all(bulkhead.workspace)
    bulkhead.detach("--name", "w")
    inside(bulkhead, "w", r"""printf 'two\r\n' >> crlf; printf 'th\351' >> latin; rm gone empty
        head -c 5000 /dev/urandom >> binary; printf 'a\033[2Jb\n' > escape; touch hollow""")
    patch = succeed(bulkhead, "diff", "w").stdout
    assert rb"+a\x1b[2Jb" in patch and not set(patch.replace(b"\r\n", b"")) & {0, 13, 27, 0xe9}
    subprocess.run(["git", "apply"], cwd=bulkhead.workspace, input=patch, check=True)
    succeed(bulkhead, "cp", "w:.", scratch / "truth")
    subprocess.check_call(["diff", "-r", "-x.git", scratch / "truth", bulkhead.workspace])
