/* A kernel as its distribution ships it, and the pieces that a guest needs from it. */
#pragma once

#include "base/digest.h"
#include "base/files.h"

struct kernel_source {
    char image[PATH_MAX];
    char modules[PATH_MAX]; /* empty if there are none, so that every driver must be built in */
    char version[128];
};

/* source.c. `choice` is as for kernel_prepare(). Its key changes when the kernel does. */
MUST_CHECK bool kernel_source_key(const char *choice, struct digest *key, struct error *error);
/* Packages are unpacked in `work`. */
MUST_CHECK bool kernel_source_open(const char *choice, const char *work,
                                   struct kernel_source *source, struct error *error);
MUST_CHECK bool kernel_source_unpack(const struct strings *packages, const char *work,
                                     struct kernel_source *source, struct error *error);

/* image.c. As `uname -r` will give it, or "" if the image does not say. */
void kernel_image_version(const uint8_t *bytes, size_t length, char version[128]);
/* Decompressed where QEMU can start it so, which is quicker than letting the guest do it. */
MUST_CHECK bool kernel_image_read(const char *path, struct buffer *out, struct error *error);
/* Into an empty buffer. */
MUST_CHECK bool read_kernel_part(const char *path, size_t limit, struct buffer *out,
                                 struct error *error);
MUST_CHECK bool kernel_part_too_large(const char *path, size_t limit, struct error *error);

/* boot_modules.c: those that every sandbox needs, as cpio entries in the order of loading. */
MUST_CHECK bool kernel_boot_modules(const struct kernel_source *source, struct buffer *out,
                                    bool *has_erofs, struct error *error);
/* module_disk.c: all of them, with depmod's tables, as a squashfs file. */
MUST_CHECK bool kernel_module_disk(const struct kernel_source *source, const char *work,
                                   const char *disk, struct error *error);
