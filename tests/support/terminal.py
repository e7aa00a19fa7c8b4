"""A shell on a real terminal, to type at and to read."""
import subprocess
import time


class Terminal:
    """tmux, with a server of its own. `bulkhead` is on the PATH as `bulkhead.program`."""

    def __init__(self, bulkhead, directory):
        directory.mkdir()
        self.tmux = ["tmux", "-u", "-f", "/dev/null", "-S", directory / "socket"]
        (directory / "bulkhead").write_text("#!/bin/sh\nexec {} \"$@\"\n".format(
            " ".join(f"'{word}'" for word in bulkhead.program)))
        (directory / "bulkhead").chmod(0o755)
        self.options = {"cwd": bulkhead.workspace, "env": {
            **bulkhead.env, "PATH": f"{directory}:{bulkhead.env['PATH']}", "LANG": "C.UTF-8"}}
        self("new-session", "-d", "-x", "160", "-y", "50", "PS1='host> ' exec sh")
        self.expect("host>")

    def __call__(self, *arguments):
        return subprocess.check_output([*self.tmux, *arguments], text=True, **self.options)

    def screen(self):
        return self("capture-pane", "-pJ")

    def expect(self, text, patience=60, unless=None):
        deadline = time.monotonic() + patience
        while text not in (screen := self.screen()):
            is_hopeless = time.monotonic() > deadline or f"\n{unless}" in screen
            assert not is_hopeless, f"no {text!r} in:\n{screen.rstrip()}"
            time.sleep(0.05 if patience <= 60 else 1)
        return screen

    def press(self, *keys):
        self("send-keys", *keys)

    def type(self, line):
        self.press("-l", line)
        self.press("Enter")

    def submit(self, line):
        """For a program that takes a quick Enter for a part of a paste."""
        self.press("-l", line)
        self.expect(line[-5:], 300)
        time.sleep(3)
        self.press("Enter")

    def close(self):
        subprocess.call([*self.tmux, "kill-server"], stderr=subprocess.DEVNULL)
