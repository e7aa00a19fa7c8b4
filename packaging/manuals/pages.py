"""Manual pages: one for each command, and bulkhead(1)."""
from pathlib import Path

from commands import Command, Option

# No hyphens or stretched spaces in commands. Newer groffs restore both from AD and HY.
RAGGED = ".ds AD l\n.nr HY 0\n.nh\n.ad l\n"


def escape(text: str) -> str:
    """So that options and examples can be pasted from the page."""
    for plain, escaped in [("\\", "\\e"), ("-", "\\-"), ("'", "\\(aq"), ("`", "\\(ga"),
                           ("~", "\\(ti"), ("^", "\\(ha")]:
        text = text.replace(plain, escaped)
    return "\\&" + text if text.startswith(".") else text


def page_name(command: Command) -> str:
    return "bulkhead-" + command.name.replace(" ", "-")


def heading(name: str, version: str) -> str:
    return f'.TH {escape(name.upper())} 1 "" "{version}" "Bulkhead Manual"\n{RAGGED}'


def option_entry(option: Option) -> str:
    names = ", ".join(f"\\fB{escape(each)}\\fR" for each in option.spellings())
    value = f" \\fI{escape(option.value)}\\fR" if option.value else ""
    return f".TP\n{names}{value}\n{escape(option.help)}"


def command_page(command: Command, version: str) -> str:
    return heading(page_name(command), version) + "\n".join([
        ".SH NAME", f"{escape(page_name(command))} \\- {escape(command.summary)}",
        ".SH SYNOPSIS", f".B bulkhead {escape(command.name)}",
        escape(f"[OPTIONS] {command.operands}".strip()),
        ".SH DESCRIPTION", *(escape(line) or ".PP" for line in command.description.splitlines()),
        ".SH OPTIONS", *map(option_entry, command.options),
        ".SH EXAMPLE", *(f".PP\n{escape(line)}" for line in command.examples if line),
        ".SH SEE ALSO", ".BR bulkhead (1)", ""])


def write_pages(commands: list[Command], version: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for stale in folder.iterdir():
        stale.unlink()
    for command in commands:
        (folder / f"{page_name(command)}.1").write_text(command_page(command, version))
    listing = "\n".join(f".TP\n.BR {escape(page_name(each))} (1)\n{escape(each.summary)}."
                        for each in commands)
    overview = Path(__file__).with_name("bulkhead.1.in").read_text()
    (folder / "bulkhead.1").write_text(
        heading("bulkhead", version) + overview.replace("@COMMANDS@", listing))
    helper = Path(__file__).with_name("git-remote-bulkhead.1.in").read_text()
    (folder / "git-remote-bulkhead.1").write_text(heading("git-remote-bulkhead", version) + helper)
