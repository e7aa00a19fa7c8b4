"""Fails if a source file includes a header from a folder above its own."""
import re
import sys
from pathlib import Path

# Lowest first. Folders on one line may not include each other.
LAYERS = ["base", "download frame qemu_shim", "wire", "events policy jail", "http",
          "unpacker init inspector courier remote", "gate", "image", "workspace", "store",
          "job vmm network", "supervisor", "operations", "api audit mcp git_remote",
          "recovery", "fleet", "cli"]
HEIGHT = {folder: height for height, line in enumerate(LAYERS) for folder in line.split()}


def main() -> int:
    source = Path(__file__).resolve().parent.parent / "src"
    wrong = []
    for path in sorted(source.rglob("*.[ch]")):
        own = path.relative_to(source).parts[0]
        for folder in re.findall(r'#include "(\w+)/', path.read_text()):
            if folder not in (own, "bulkhead") and HEIGHT[folder] >= HEIGHT[own]:
                wrong.append(f"{path}: {own}/ may not include from {folder}/")
    print("\n".join(wrong), end="\n" if wrong else "")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
