"""What the frame core costs, beside the copy that it needs and the write that it guards."""
from bench.guests import PLAIN, output_of
from bench.report import compare


def run() -> list[bool]:
    lines = output_of(["unshare", "--net", "sh", "-c", "ip tuntap add up0 mode tap && "
                       f"ip link set up0 up && exec {PLAIN}/bench/frame-cost up0"]).splitlines()
    large, copy, small, write = ([float(line.split()[i]) for line in lines] for i in range(4))
    return [compare("64 KiB frame", large, "memcpy", copy, "ns", "at most", 2),
            compare("66-byte frame", small, "a tap write", write, "ns", "at most", 0.05)]
