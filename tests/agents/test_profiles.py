"""Files of `run`'s options."""
import json

import pytest

from support.kept import succeed
from support.limits import MIB
from support.product import assert_refused
from support.repositories import write

OWN = ".config/bulkhead/profiles"
CLEAN = "# Greets\nversion 1\nenv GREETING=héllo  there # all\nallow a.test\ncold\n"


def options_of(bulkhead, which):
    shown = json.loads(succeed(bulkhead, "profile", "show", "--json", which).stdout)
    return [(each["option"], each["value"]) for each in shown["options"]]


def test_flags_add_to_profiles_and_override_them_wherever_they_stand(bulkhead):
    write(bulkhead.home, {
        f"{OWN}/base.profile": "policy rules\ncopy rules:/rules\nenv A=base\nenv B=base\n"
                               "setup echo 1 >/steps\nno-workspace\nworkdir /tmp",
        f"{OWN}/rules": "allow own.test\n",
        f"{OWN}/mine": "profile base\nenv B=hello \"there\" # too\nenv C=mine\nallow mine.test\n"
                       "command echo \"$A|$B|$C|$PWD\"; cat /rules /steps /workspace/file"})
    write(bulkhead.workspace, {"rules": "allow workspace.test\n", "file": "in\n",
                               **dict.fromkeys(["base", "mine", ".bulkhead"], "env A=workspace")})
    result = bulkhead.run("-e", "C=flag", "--workspace", ".", "--profile", "mine", "-w", "/etc",
                          "--allow", "flag.test", "--setup", "echo 2 >>/steps")
    assert result.stdout.decode().splitlines() == [
        'base|hello "there" # too|flag|/etc', "allow own.test", "1", "2", "in"], result.stderr
    assert bulkhead.events()[0]["allow"] == ["own.test", "mine.test", "flag.test"]


def test_a_file_in_the_workspace_is_a_profile_only_by_its_path(bulkhead):
    write(bulkhead.workspace, {"local": "cpus 2", "codex": "cpus 3",
                               "config/bulkhead/profiles/codex": "cpus 4",
                               ".config/bulkhead/profiles/codex": "cpus 5"})
    assert_refused(bulkhead.run("--profile", "local", "true"), "write ./local")
    assert options_of(bulkhead, "./local") == [("cpus", "2")]
    bulkhead.env.update(XDG_CONFIG_HOME="config", HOME=".")
    assert ("allow", "@openai") in options_of(bulkhead, "codex")


def test_ones_own_hides_a_shipped_one_and_may_build_on_it(bulkhead, scratch):
    write(scratch / "bulkhead/profiles", {"codex": "# Mine\033[2J\nprofile codex\nallow @pypi\n",
                                          "codex~": "", "other.profile": "cold"})
    bulkhead.env["XDG_CONFIG_HOME"] = str(scratch)
    listed = json.loads(succeed(bulkhead, "profile", "ls", "--json").stdout)["profiles"]
    assert [(each["name"], bool(each["path"])) for each in listed] == [
        ("claude", False), ("codex", True), ("gemini", False), ("other", True)]
    assert b"yours    Mine\\x1b[2J\n" in succeed(bulkhead, "profile", "ls").stdout
    assert succeed(bulkhead, "profile", "show", "codex").stdout == (
        b"# Mine\\x1b[2J\nprofile codex\nallow @pypi\n")
    assert_refused(bulkhead("agent", "codex"), "OPENAI_API_KEY")


@pytest.mark.parametrize("saved", [
    CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), CLEAN.replace("\n", "\r").encode("cp1252"),
    CLEAN.encode("utf-16"), CLEAN.replace("\n", " \t\n\n  ").encode(), CLEAN.strip().encode(),
    CLEAN.replace("allow ", "--Allow=").replace("env ", "ENV\u00a0\t").encode()])
def test_a_profile_reads_the_same_however_it_was_saved(bulkhead, saved):
    (bulkhead.workspace / "saved").write_bytes(saved)
    assert options_of(bulkhead, "./saved") == [
        ("env", "GREETING=héllo  there # all"), ("allow", "a.test"), ("cold", "")]


@pytest.mark.parametrize("line, words", [
    ("memroy 1G", ["did you mean 'memory'"]), ("memory", ["memory SIZE"]),
    ("memory lots", ["lots"]),
    ("cold no", ["takes no value"]), ("version 2", ["upgrade"]), ("env A=\0", ["not text"]),
    ("image-digest x", ["unknown option"]), ("secret-choice KEY", ["VAR@HOST"]),
    ("profile nowhere", ["no profile 'nowhere'"])])
def test_a_mistake_is_told_with_its_line(bulkhead, line, words):
    write(bulkhead.workspace, {"bad": f"# first\r\n\n{line}\n"})
    assert_refused(bulkhead.run("--profile", "./bad", "true"), "/bad:3: ", *words)


def test_a_profile_may_have_1_mib_and_name_others_8_deep(bulkhead):
    write(bulkhead.workspace, {"largest": "#" * MIB, "larger": "#" * (MIB + 1), "9": "",
                               **{str(each): f"profile ./{each + 1}" for each in range(9)}})
    assert options_of(bulkhead, "./largest") == [] and options_of(bulkhead, "./1")
    assert_refused(bulkhead("profile", "show", "./larger"), "larger than the limit")
    assert_refused(bulkhead("profile", "show", "./0"), "8 deep")


def test_no_shipped_profile_and_no_fleet_request_turns_masking_off(bulkhead):
    for profile in json.loads(succeed(bulkhead, "profile", "ls", "--json").stdout)["profiles"]:
        assert b"no-masking" not in succeed(bulkhead, "profile", "show", profile["name"]).stdout
    write(bulkhead.workspace, {"request": json.dumps(
        {"schema": 1, "command": ["true"], "no-masking": ["a.test"]})})
    assert_refused(bulkhead("fleet", "task", "request"), 'may not set "no-masking"', status=0)
