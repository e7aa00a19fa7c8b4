"""Measures Bulkhead beside a peer in the same run: `./dev bench [NAME...]`."""
import sys

import world
from bench import audit, frames, images, memory, network, start, workspace

BENCHMARKS = {"start": start.run, "network": network.run, "memory": memory.run,
              "frames": frames.run, "workspace": workspace.run, "images": images.run,
              "audit": audit.run}


def main(names: list[str]) -> int:
    if not world.exists() or not set(names) <= set(BENCHMARKS):
        print(f"usage: ./dev bench [{' | '.join(BENCHMARKS)}]..., where namespaces can be made")
        return 2
    met = [outcome for name in names or BENCHMARKS for outcome in BENCHMARKS[name]()]
    print(f"{sum(met)} of {len(met)} targets met")
    return not all(met)


sys.exit(main(sys.argv[1:]))
