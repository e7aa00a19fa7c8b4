/* The files of the audited machine: this one, or a copy under --root, inside which links stay.
 * Paths are relative, and given as a format. What cannot be read is simply absent. */
#pragma once

#include <sys/stat.h>

#include "base/files.h"

struct tree {
    int fd;
    bool live; /* the kernel can be asked as well */
};

/* `root` is NULL for this machine. */
MUST_CHECK bool tree_open(struct tree *tree, const char *root, struct error *error);
void tree_close(struct tree *tree);

bool tree_read(const struct tree *tree, struct buffer *out, const char *format, ...) PRINTF_LIKE(3);
/* Trimmed, and the caller's to free. NULL if absent. */
char *tree_text(const struct tree *tree, const char *format, ...) PRINTF_LIKE(2);
/* Decimal, or hexadecimal after 0x. -1 if absent. */
long tree_number(const struct tree *tree, const char *format, ...) PRINTF_LIKE(2);
bool tree_list(const struct tree *tree, struct strings *out, const char *format, ...)
    PRINTF_LIKE(3);
bool tree_link(const struct tree *tree, char out[PATH_MAX], const char *format, ...) PRINTF_LIKE(3);
/* The file's mode, or 0 if absent. The file itself is not opened. */
mode_t tree_mode(const struct tree *tree, const char *format, ...) PRINTF_LIKE(2);

struct field {
    char text[256];
};

/* The rest of the first line that begins with `name`, without blanks or quotes around it. */
struct field field_of(const char *text, const char *name);
