"""generate.py BULKHEAD MAN1-FOLDER BASH-FILE ZSH-FILE: all from the program's own --help."""
import sys
from pathlib import Path

from commands import output, read_commands
from completion import write_completion
from pages import write_pages

if __name__ == "__main__":
    program = str(Path(sys.argv[1]).resolve())
    folder, bash, zsh = map(Path, sys.argv[2:])
    commands = read_commands(program)
    write_pages(commands, output(program, "--version").strip(), folder)
    write_completion(commands, bash, zsh)
