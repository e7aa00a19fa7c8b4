/* Which QEMU this host has, and which of its machines guests get. */
#pragma once

#include "jail/launch.h"

enum board {
    BOARD_MICROVM,
    BOARD_Q35, /* where QEMU was built without microvm, as RHEL's is */
};

MUST_CHECK bool qemu_find(char path[PATH_MAX], struct error *error);
/* Its jail, in which it can read its firmware. */
MUST_CHECK bool qemu_launch(struct launch *launch, struct error *error);
/* Each QEMU is asked once, and its answer is cached. */
MUST_CHECK bool qemu_board(enum board *board, struct error *error);
/* Rewrites a command line for microvm, so that the same devices sit on q35's PCI bus. */
void qemu_move_to_q35(struct strings *argv);
