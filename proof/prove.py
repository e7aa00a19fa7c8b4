"""Proves the frame core with Frama-C, then shows that each broken variant fails.

Exits with 0 only if both hold. docs/proofs.md says what that means."""
import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
ASSUMED = {"sum_bytes", "byte_memcpy", "byte_memset"}
# Unsigned arithmetic may wrap only here: sequence numbers do, and Z3 is told nothing of shifts.
MAY_WRAP = {"adjust_tcp_header", "note"}
SECONDS_PER_GOAL = 60
# By a goal's first word. A broken variant needs only the goals of that kind.
KINDS = {"ensures": "@ensures", "call": "@requires", "assert": "@assert", "assigns": "@assigns",
         "loop": "@variant"}

OPTIONS = """
    -machdep gcc_x86_64 -remove-unused-specified-functions
    -warn-signed-downcast -warn-invalid-pointer
    -wp -wp-rte -wp-model Typed -wp-definitions-terminate -wp-declarations-terminate
    -wp-prover z3 -wp-cache none -wp-warn-key pedantic-assigns=inactive
    -wp-smoke-tests -wp-no-smoke-dead-code -wp-smoke-timeout 10
    -wp-no-pruning -wp-no-filter
""".split()  # Pruning is slow, and filtering loses what a struct assignment stored.

# These only prune or order the search, so that a false goal gets "unknown" at once.
Z3_OPTIONS = "auto_config=false smt.mbqi=false smt.array.extensional=false smt.case_split=3"

WHY3_CONFIG = """
[main]
magic = 14
memlimit = 2000

[prover]
name = "Z3"
shortcut = "z3"
version = "any"
command = "z3 -smt2 {options} %f"
driver = "{driver}"
"""


class Failure(Exception):
    pass


class Variant(NamedTuple):
    name: str
    file: str
    old: str
    new: str
    function: str
    goal: str


class Workshop:
    """A scratch copy of the sources, and Frama-C set up to read it."""

    def __init__(self, directory: Path, jobs: int) -> None:
        self.directory = directory
        self.jobs = jobs
        for part in "include", "proof", "src/frame":
            shutil.copytree(ROOT / part, directory / part)
        config = directory / "why3.conf"
        config.write_text(WHY3_CONFIG.format(options=Z3_OPTIONS, driver=directory / "proof/z3.drv"))
        self.environment = {**os.environ, "WHY3CONFIG": str(config), "TMPDIR": str(directory),
                            "PWD": str(directory)}
        # A driver imports only from its own folder.
        why3_data = Path(self.run("why3", "--print-datadir").strip())
        shutil.copy(why3_data / "drivers/smt-libv2.gen", directory / "proof")

    def run(self, *command: str) -> str:
        done = subprocess.run(command, cwd=self.directory, env=self.environment, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode != 0:
            raise Failure(f"{command[0]} failed:\n{done.stdout}")
        return done.stdout

    def frama_c(self, *options: str) -> str:
        return self.run("frama-c", "-cpp-extra-args=-Isrc -Iinclude", "proof/core.h", *OPTIONS,
                        f"-wp-timeout={SECONDS_PER_GOAL}", f"-wp-par={self.jobs}", *options)

    def functions(self) -> tuple[set[str], set[str]]:
        """The functions with a body, and those without, whose contracts WP takes on trust."""
        output = self.frama_c("-no-wp", "-metrics")

        def listed(title: str) -> set[str]:
            section = re.search(rf"{title} functions \(\d+\)\s+=+(.*?)\n\s*\n", output, re.S)
            if not section:
                raise Failure(f"no list of {title} functions in:\n{output}")
            return set(re.findall(r"(\w+)\s+\(", section[1]))

        return listed("Defined"), listed("Specified-only") | listed("Undefined and unspecified")

    def verdicts(self, functions: set[str], *options: str) -> dict[str, str]:
        """Maps the name of each goal in these functions to Valid, Unknown, Timeout and so on."""
        verdicts = {}
        for names, wrap in ((functions - MAY_WRAP, "-warn-unsigned-overflow"),
                            (functions & MAY_WRAP, "-no-warn-unsigned-overflow")):
            if names:
                verdicts.update(
                    read_verdicts(self.frama_c("-wp-fct", ",".join(sorted(names)), wrap, *options)))
        return verdicts


def read_verdicts(output: str) -> dict[str, str]:
    # WP only warns when it skips a guard or an annotation, so a warning is a failure.
    for warning in re.findall(r"^\[.*(?:Warning|Error|Failure):.*(?:\n  .*)*", output, re.M):
        if not re.search("populates 'terminates|Failed smoke-test", warning):
            raise Failure(warning)
    verdicts = dict(re.findall(r"^\[wp\] \[.*?\] Goal (?:typed_)?(\S+) : (\w+)", output, re.M))
    for result, name in re.findall(r"^\[wp\] \[(\w+)\] Smoke-test typed_(\S+)", output, re.M):
        verdicts[name] = "Valid" if result == "Passed" else "Vacuous"
    total = re.search(r"Proved goals: +(\d+) / (\d+)", output)
    valid = sum(verdict == "Valid" for verdict in verdicts.values())
    if not total or (int(total[1]), int(total[2])) != (valid, len(verdicts)):
        raise Failure(f"the goals listed do not add up to WP's total:\n{output}")
    return verdicts


def prove(workshop: Workshop, functions: set[str]) -> dict[str, str]:
    verdicts = workshop.verdicts(functions)
    unproved = [f"  {goal}: {verdict}" for goal, verdict in verdicts.items() if verdict != "Valid"]
    if unproved:
        raise Failure("\n".join([f"{len(unproved)} of {len(verdicts)} goals unproved:", *unproved]))
    smoke = sum("_wp_smoke_" in goal for goal in verdicts)
    print(f"proved: {len(verdicts) - smoke} goals in {len(functions)} functions; "
          f"{smoke} smoke tests found no contradiction", flush=True)
    return verdicts


def refute(workshop: Workshop, variant: Variant, proved: dict[str, str]) -> None:
    path = workshop.directory / variant.file
    source = path.read_text()
    goal = re.compile(rf"({variant.function}_)?{variant.goal}(_s?\d+)?(_normal)?(_part\d+)?")
    if not any(map(goal.fullmatch, proved)):
        raise Failure(f"'{variant.name}' names a goal that the proof does not have")
    path.write_text(source.replace(variant.old, variant.new))
    kind = KINDS.get(variant.goal.split("_")[0])
    options = [f"-wp-prop={kind}", "-wp-no-smoke-tests"] if kind else []
    verdicts = workshop.verdicts({variant.function}, *options)
    path.write_text(source)
    # A prover that crashed says "Failed", which shows nothing about the variant.
    failing = [name for name, verdict in verdicts.items()
               if goal.fullmatch(name) and verdict in ("Unknown", "Timeout", "Vacuous")]
    if not failing:
        raise Failure(f"'{variant.name}' does not fail {variant.goal} in {variant.function}")
    print(f"fails as it must: {variant.name} ({failing[0]})", flush=True)


def check(workshop: Workshop, only: set[str]) -> None:
    table = tomllib.loads((ROOT / "proof/variants.toml").read_text())
    variants = [Variant(name, **fields) for name, fields in table.items()]
    for variant in variants:
        if (ROOT / variant.file).read_text().count(variant.old) != 1:
            raise Failure(f"'{variant.name}' no longer applies to {variant.file}")
    defined, assumed = workshop.functions()
    if assumed != ASSUMED:
        raise Failure(f"assumed are {sorted(assumed)}, but should be {sorted(ASSUMED)}")
    if only - defined:
        raise Failure(f"no such function: {', '.join(sorted(only - defined))}")
    functions = only or defined
    proved = prove(workshop, functions)
    for variant in variants:
        if not only or variant.function in only:
            refute(workshop, variant, proved)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", help="only these, assuming the others' contracts")
    parser.add_argument("-j", "--jobs", type=int, default=1, help="provers to run at once")
    arguments = parser.parse_args()
    start = time.monotonic()
    try:
        with tempfile.TemporaryDirectory(prefix="prove-") as directory:
            check(Workshop(Path(directory), arguments.jobs), set(arguments.functions))
    except (Failure, OSError) as failure:
        print(f"prove: {failure}", file=sys.stderr)
        return 1
    print(f"done in {time.monotonic() - start:.0f} s")
    return 0


if __name__ == "__main__":
    sys.exit(main())
