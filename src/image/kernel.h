/* The guest's kernel, its modules, and the initial file system that holds init. */
#pragma once

#include "base/home.h"

#define MIRROR_VARIABLE "BULKHEAD_DEBIAN_MIRROR"
#define SECURITY_MIRROR_VARIABLE "BULKHEAD_DEBIAN_SECURITY_MIRROR"

extern const struct tool tool_depmod;

struct kernel {
    char image[PATH_MAX];
    char initrd[PATH_MAX];
    char module_disk[PATH_MAX]; /* with all of its modules; empty if there is none */
    char version[128];
    bool has_erofs; /* so that the workspace can be a disk */
};

/* `choice` is --kernel: a package, a directory of packages or one that they were unpacked in, or a
 * kernel image. Without it, the default one, which the first call fetches. Both are cached. */
MUST_CHECK bool kernel_prepare(const char *choice, struct kernel *kernel, struct error *error);
/* The default one, without its `initrd`. False if it has yet to be fetched. */
bool kernel_at_hand(struct kernel *kernel);

/* Where Debian's kernel comes from. NULL leaves each to the environment, or to its default. */
struct kernel_origin {
    const char *mirror, *security_mirror, *suite;
    const char *saved; /* what kernel_download() wrote, in place of any mirror */
};

/* Makes the newest kernel of that origin the default. A failure leaves the old one. */
MUST_CHECK bool kernel_update(const struct kernel_origin *origin, bool *has_changed,
                              struct error *error);
/* Saves it, with all that proves it Debian's, in a new directory. */
MUST_CHECK bool kernel_download(const struct kernel_origin *origin, const char *directory,
                                struct error *error);
