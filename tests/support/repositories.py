"""Files and git repositories for workspaces."""
import subprocess


def git(directory, *arguments):
    subprocess.check_call(["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c",
                           "protocol.file.allow=always", *arguments], cwd=directory,
                          stdout=subprocess.DEVNULL)


def write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def commit_all(directory, message="first"):
    git(directory, "init", "-q")
    git(directory, "add", ".")
    git(directory, "commit", "-qm", message)
