"""A decision among 10,000 rules, beside one among ten."""
from bench.guests import PLAIN, output_of
from bench.report import compare

ROUNDS = 9


def run() -> list[bool]:
    many, few = zip(*([float(output_of([str(PLAIN / "bench/policy-cost"), count]))
                       for count in ("10000", "10")] for _ in range(ROUNDS)))
    return [compare("10,000 rules", list(many), "ten rules", list(few), "ns", "at most", 2)]
