"""Completion for bash and zsh. Each shell's logic is in its template; this adds the tables."""
import re
from pathlib import Path
from shlex import quote

from commands import Command, Option


def kind_of_value(option: Option) -> str:
    """One of the kinds that the templates know, or the choices with spaces between them."""
    if re.fullmatch(r"[a-z]+(\|[a-z]+)+", option.value):
        return option.value.replace("|", " ")
    if option.name == "--image":
        return "images"
    if option.value == "DIR":
        return "directories"
    return "files" if re.search("FILE|PATH", option.value) else "nothing"


def kind_of_operand(command: Command) -> str:
    """Of the first. Later ones are files, unless it may be repeated."""
    if re.match(r"\[?NAME(?!:)", command.operands):
        return "images" if command.name.startswith("image ") else "sandboxes"
    return "files" if command.operands else "nothing"


def next_words(commands: list[Command], group: str) -> dict[str, str]:
    """What can follow `bulkhead GROUP`, each with a summary."""
    words: dict[str, str] = {}
    for command in commands:
        first, _, second = command.name.partition(" ")
        if group and first == group and second:
            words[second] = command.summary
        elif not group:
            members = ", ".join(next_words(commands, first))
            words.setdefault(first, members if second else command.summary)
    return words


def groups(commands: list[Command]) -> list[str]:
    return ["", *dict.fromkeys(each.name.split()[0] for each in commands if " " in each.name)]


def bash_tables(commands: list[Command]) -> list[str]:
    lines = [f"following[{quote('/' + group)}]={quote(' '.join(next_words(commands, group)))}"
             for group in groups(commands)]
    for command in commands:
        key = "/" + command.name
        lines += [f"options[{quote(key)}]={quote(' '.join(each.name for each in command.options))}",
                  f"operands[{quote(key)}]={kind_of_operand(command)}"]
        lines += [f"values[{quote(f'{key} {spelling}')}]={quote(kind_of_value(option))}"
                  for option in command.options if option.value for spelling in option.spellings()]
    return lines


def zsh_action(kind: str) -> str:
    return {"files": "_files", "directories": "_files -/", "nothing": " ",
            "images": "_bulkhead_images", "sandboxes": "_bulkhead_sandboxes"}.get(kind, f"({kind})")


def zsh_specifications(command: Command) -> list[str]:
    def plain(text: str) -> str:
        return re.sub(r"([][:\\])", r"\\\1", text)
    specifications = [
        f"*{spelling}{'' if not option.value else '=' if spelling == option.name else '+'}"
        f"[{plain(option.help)}]" +
        (f":{plain(option.value)}:{zsh_action(kind_of_value(option))}" if option.value else "")
        for option in command.options for spelling in option.spellings()]
    if command.operands:
        action = zsh_action(kind_of_operand(command))
        specifications += [f"1: :{action}",
                           f"*: :{action if 'NAME...' in command.operands else '_files'}"]
    return specifications


def zsh_tables(commands: list[Command]) -> list[str]:
    def entry(table: str, name: str, items: list[str]) -> str:
        return f"{table}+=({quote('/' + name)} {quote(chr(10).join(items))})"
    return [*(entry("following", group, [":".join(each) for each in
                                         next_words(commands, group).items()])
              for group in groups(commands)),
            *(entry("specifications", each.name, zsh_specifications(each)) for each in commands)]


def write_completion(commands: list[Command], bash: Path, zsh: Path) -> None:
    for path, template, lines in [(bash, "bash.in", bash_tables(commands)),
                                  (zsh, "zsh.in", zsh_tables(commands))]:
        text = Path(__file__).with_name(template).read_text()
        path.write_text(text.replace("# TABLES", "\n    ".join(lines)))
