"""A supervisor whose minutes pass when a test says so: tests/helpers/held_clock.c."""
import mmap

from support.product import PLAIN, wait_for


class HeldClock:
    def __init__(self, bulkhead, jump=0):
        """For each process that starts from now on, `jump` milliseconds pass in its first wait."""
        path = bulkhead.home / f"clock-{jump}"
        path.write_bytes(bytes(16))
        with open(path, "r+b") as file:
            self.hands = memoryview(mmap.mmap(file.fileno(), 0)).cast("l")
        self.hands[0] = jump
        bulkhead.program = ["env", f"LD_PRELOAD={PLAIN}/tests/held-clock.so", f"HELD_CLOCK={path}",
                            PLAIN / "bulkhead"]

    def move_to(self, milliseconds):
        """Returns once all that was due has been done."""
        self.hands[0] = milliseconds
        wait_for(lambda: self.hands[1] == milliseconds)
