"""`policy check` and `show`, policy files and the ceiling. Nothing here is dialled."""
import json
import shlex
import subprocess
from pathlib import Path

import pytest

from support.product import assert_refused

PRESETS = Path(__file__).parents[2] / "data/presets"
CLEAN = """\
# for the build
version 1
allow example.com:22
allow GET,HEAD https://pypi.test/simple/**  # and nothing else there

deny bücher.example
allow @npm
"""


def check(bulkhead, line):
    return bulkhead("policy", "check", *shlex.split(line))


def shown(bulkhead, content):
    (bulkhead.workspace / "a.policy").write_bytes(content)
    return bulkhead("policy", "show", "--policy", "a.policy")


@pytest.mark.parametrize("line, status, words", [
    ("--allow example.com example.com:443", 0, "allowed example.com:443 by --allow example.com"),
    ("example.com:22", 1, "no rule allows it; to permit it: --allow example.com:22"),
    ("--allow @PyPI get https://Files.PythonHosted.org./a?b", 0, "(@pypi)"),
    ("--allow @public --deny @github api.github.com:443", 1, "'deny api.github.com' (@github)"),
    ("--allow a.test a.test:80 --resolves-to 169.254.169.254", 1,
     "link-local); to permit it: --allow a.test:80=169.254.169.254"),
    ("--allow 'GET https://a.test/x/*=10.0.0.0/8' GET https://a.test/x/y --resolves-to 10.1.1.1", 0,
     "allowed GET https://a.test/x/y"),
    ("--allow 'GET https://a.test/x/*' a.test:443", 0, "each request is judged too"),
    ("--allow 'GET https://a.test/x/*' 'PUT https://a.test/x/y?token=1'", 1,
     "to permit it: --allow 'PUT https://a.test/x/y'\n"),
    ("--allow 'GET https://a.test/x/**' https://a.test/x/%2e%2e/y", 1, "a dot segment"),
    ("--allow 'udp://[2001:db8::1]:53' 'udp://[2001:db8::1]:53'", 0, "allowed udp://"),
])
def test_check_explains_itself(bulkhead, line, status, words):
    result = check(bulkhead, line)
    assert result.returncode == status and words in result.stdout.decode(), result.stderr


@pytest.mark.parametrize("line, words", [
    ("example.com", "one host and port"),
    ("'*.example.com:80'", "one host and port"),
    ("GET example.com", "not a URL"),
    ("a.test:80 --resolves-to b.test", "not an IP address"),
    ("--allow @pip a.test:80", "@pypi"),
    ("--allow https://a.test a.test:80", "write a.test for the whole host"),
    ("--allow a.test/x a.test:80", "'GET https://a.test/x'"),
    ("--allow 'GET https://a.test/x?y' a.test:80", "leave out '?y'"),
    ("--allow 'GET https://192.0.2.7/x' a.test:80", "only for a name"),
    ("--policy absent a.test:80", "cannot read absent"),
])
def test_unusable_input_gives_2_and_a_remedy(bulkhead, line, words):
    assert_refused(check(bulkhead, line), words, status=2)


def test_a_suggested_rule_permits_what_was_denied(bulkhead):
    for question in ["udp://a.test:9", "'[2001:db8::1]:22'", "a.test:5 --resolves-to fd00::1",
                     "POST http://a.test/a%20b", "GET 'https://a.test:8443/x/*/k=10.0.0.1'"]:
        rule = json.loads(check(bulkhead, f"--json {question}").stdout)["allow"]
        assert check(bulkhead, f"--allow '{rule}' {question}").returncode == 0, rule


def test_presets_are_the_files_that_are_shipped(bulkhead):
    names = sorted(path.stem for path in PRESETS.iterdir())
    manual = (PRESETS.parents[1] / "docs/policy.md").read_text()
    assert len(names) == 18 and all(f"`@{name}`" in manual for name in names)
    for name in names:
        result = bulkhead("policy", "show", f"@{name}")
        assert result.stdout == (PRESETS / f"{name}.policy").read_bytes(), result.stderr


@pytest.mark.parametrize("preset, allowed, refused", [
    ("anthropic", "api.anthropic.com:443", "api.anthropic.com:80"),
    ("openai", "auth.openai.com:443", "platform.openai.com:443"),
    ("gemini", "generativelanguage.googleapis.com:443", "storage.googleapis.com:443"),
    ("huggingface", "us.aws.cdn.hf.co:443", "anyones.hf.space:443"),
    ("dockerhub", "registry-1.docker.io:443", "anyones.r2.cloudflarestorage.com:443"),
    ("ghcr", "pkg-containers.githubusercontent.com:443", "github.com:443"),
    ("rubygems", "index.rubygems.org:443", "rubygems.org:22"),
    ("conda", "conda.anaconda.org:443", "api.anaconda.org:443"),
    ("gitlab", "registry.gitlab.com:443", "anyones.gitlab.io:443"),
    ("github", "github-cloud.s3.amazonaws.com:443", "anyones.s3.amazonaws.com:443"),
    ("crates", "static.rust-lang.org:443", "play.rust-lang.org:443"),
    ("npm", "nodejs.org:443", "www.npmjs.com:443")])
def test_a_preset_allows_its_service_and_not_its_neighbours(bulkhead, preset, allowed, refused):
    assert [check(bulkhead, f"--allow @{preset} {each}").returncode
            for each in (allowed, refused)] == [0, 1]


def test_files_as_people_save_them_read_like_clean_ones(bulkhead):
    clean = shown(bulkhead, CLEAN.encode()).stdout
    assert b"allow registry.npmjs.org\n" in clean and shown(bulkhead, clean).stdout == clean
    for content in [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"), CLEAN.replace(" ", " \t\u00a0").encode(), CLEAN.strip().encode(),
        CLEAN.replace("allow", "  ALLOW").replace("\n", " \n\n").encode(),
        CLEAN.replace("GET", "“GET").replace("**", "**”").encode(), CLEAN.encode("cp1252"),
    ]:
        assert shown(bulkhead, content).stdout == clean, content


@pytest.mark.parametrize("line, words", [
    (b"example.com", "write 'allow RULE'"), (b"deny", "needs a rule"),
    (b"allow a.test b.test", "a rule of its own"), (b"allow a.test:99999", "from 1 to 65535"),
    (b"version 2", "upgrade"), (b"deny a.test\0", "not text"),
    (b"allow " + b"a" * 2000, "at most 511 bytes"), (b"allow \x1b[2J", "\\x1b"),
])
def test_a_mistake_in_a_file_gives_its_line(bulkhead, line, words):
    assert_refused(shown(bulkhead, b"allow ok.test\r\n\r\n" + line), "a.policy:3: ", words,
                   status=2)


def test_the_largest_policy_is_read_and_one_more_rule_is_not(bulkhead):
    rules = "".join(f"allow h{i}.test\n" for i in range(65536)).encode()
    assert shown(bulkhead, rules).stdout == b"version 1\n" + rules
    assert_refused(shown(bulkhead, rules + b"allow one.more"), ":65537:", "65536", status=2)


def test_no_flag_widens_a_ceiling(bulkhead, scratch):
    ceiling = scratch / "ceiling"
    bulkhead.env["BULKHEAD_CEILING"] = str(ceiling)
    assert_refused(bulkhead.run("true"), "ceiling", str(ceiling))
    ceiling.write_text("allow *.a.test\ndeny secret.a.test\nallow GET https://b.test/open/**\n")
    everything = "--allow @public:1-65535 --allow x.a.test=10.0.0.0/8"
    for question, status in [("x.a.test:443", 0), ("x.a.test:22", 1), ("secret.a.test:443", 1),
                             ("x.a.test:443 --resolves-to 10.0.0.1", 1), ("192.0.2.7:443", 1),
                             ("GET https://b.test/open/x", 0), ("PUT https://b.test/open/x", 1)]:
        result = check(bulkhead, f"{everything} {question}")
        assert result.returncode == status, question
        assert not status or (str(ceiling).encode() in result.stdout
                              and b"--allow" not in result.stdout)
    assert check(bulkhead, "x.a.test:443").returncode == 1


def test_the_systems_ceiling_holds_whatever_the_environment_says(bulkhead, scratch, network):
    (scratch / "wide").write_text("allow @public\n")
    script = """mount -t tmpfs none /etc; mkdir /etc/bulkhead
        echo allow a.test > /etc/bulkhead/ceiling.policy; exec "$@" """
    result = subprocess.run(
        ["unshare", "-m", "sh", "-ec", script, "-", *bulkhead.program, "policy", "check", "--allow",
         "b.test", "b.test:443"], env={**bulkhead.env, "BULKHEAD_CEILING": str(scratch / "wide")},
        capture_output=True, text=True)
    assert result.returncode == 1 and "/etc/bulkhead/ceiling.policy" in result.stdout, result.stderr
