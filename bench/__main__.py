"""Measures Bulkhead beside a peer in the same run: `./dev bench [NAME...]`."""
import importlib
import sys

import world

NAMES = ["start", "network", "memory", "frames", "inspection", "policy", "workspace", "images",
         "audit", "recovery", "api", "fleet"]
PARTS = ["clones"]  # of "start"


def main(names: list[str]) -> int:
    if not world.exists() or not set(names) <= {*NAMES, *PARTS}:
        print(f"usage: ./dev bench [{' | '.join(NAMES + PARTS)}]..., where namespaces can be made")
        return 2
    met = [outcome for name in names or NAMES
           for outcome in importlib.import_module(f"bench.{name}").run()]
    print(f"{sum(met)} of {len(met)} targets met")
    return not all(met)


sys.exit(main(sys.argv[1:]))
