"""Fetches what the tests of `bulkhead serve` need: E2B's published SDKs, and for the slow ones an
image with Jupyter's kernel and a framework that takes E2B."""
import os
import shutil
import subprocess
import sys

from prepare import BUILD, bulkhead, make_debian_root

SDKS = BUILD / "e2b-sdks/node_modules"
FRAMEWORK = BUILD / "e2b-framework/node_modules"
INTERPRETER_TAR = BUILD / "interpreter-root.tar"
PACKAGES = {
    SDKS: ["e2b@2.62.1", "e2b-oldest@npm:e2b@2.31.0", "@e2b/code-interpreter@2.9.1"],
    FRAMEWORK: ["@openai/agents@0.18.0", "@openai/agents-extensions@0.18.0", "e2b@2.62.1", "zod@4"],
}


def fetch(is_slow: bool) -> None:
    for modules in [SDKS, FRAMEWORK] if is_slow else [SDKS]:
        if not modules.exists() and shutil.which("npm"):
            subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--no-audit",
                            "--prefix", modules.parent, *PACKAGES[modules]], check=True)
    if is_slow and not INTERPRETER_TAR.exists():
        make_debian_root(INTERPRETER_TAR, "sudo,git,curl,python3-ipykernel,python3-matplotlib")
        bulkhead("image", "import", INTERPRETER_TAR, "interpreter")


if __name__ == "__main__":
    fetch(bool(os.environ.get("BULKHEAD_TEST_SLOW")) or "--slow" in sys.argv)
