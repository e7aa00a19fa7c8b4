"""Bulkhead's commands and options, as its --help gives them."""
import re
import subprocess
from dataclasses import dataclass

COMMAND = re.compile(r"^  ([a-z][a-z -]*?) +([A-Z].*)$", re.M)
OPTION = re.compile(r"^  (?:(-\w), | {4})(--[\w-]+)(?: (\S+))? +(.*)$", re.M)


@dataclass
class Option:
    letter: str
    name: str
    value: str
    help: str

    def spellings(self) -> list[str]:
        return [self.letter, self.name] if self.letter else [self.name]


@dataclass
class Command:
    name: str
    summary: str
    operands: str
    description: str
    options: list[Option]
    examples: list[str]


def output(program: str, *arguments: str) -> str:
    return subprocess.check_output([program, *arguments], text=True)


def read_command(program: str, name: str, summary: str) -> Command:
    text = output(program, *name.split(), "--help")
    usage, _, rest = text.partition("\n")
    examples = re.split(r"^Examples?:\n", rest, flags=re.M)[1:]
    return Command(name, summary, usage.partition("[OPTIONS]")[2].strip(),
                   rest.partition("\nOptions:")[0].strip(),
                   [Option(*each) for each in OPTION.findall(rest)],
                   [line.strip() for each in examples for line in each.splitlines()])


def read_commands(program: str) -> list[Command]:
    return [read_command(program, *each) for each in COMMAND.findall(output(program, "--help"))]
