#include "audit/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "audit/values.h"

#define FORMAT_PATH(path)                             \
    do {                                              \
        va_list arguments;                            \
        va_start(arguments, format);                  \
        vsnprintf(path, PATH_MAX, format, arguments); \
        va_end(arguments);                            \
    } while (0)

enum {
    FILE_MAX = 64 * MIB /* dpkg's status, the largest, is a few */
};

static int open_inside(const struct tree *tree, const char *path, int flags)
{
    /* The kernels most in need of an audit have no openat2(). */
    if (tree->live)
        return openat(tree->fd, path, flags | O_CLOEXEC);
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    return (int)syscall(SYS_openat2, tree->fd, path, &how, sizeof how);
}

bool tree_open(struct tree *tree, const char *root, struct error *error)
{
    tree->live = !root;
    tree->fd = open(root ? root : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (tree->fd < 0)
        return fail_errno(error, "cannot open the directory %s", root ? root : "/");
    AUTO_CLOSE int top = open_inside(tree, ".", O_PATH);
    return top >= 0 || fail_errno(error, "cannot keep links inside %s, which needs Linux 5.6",
                                  root ? root : "/");
}

void tree_close(struct tree *tree)
{
    close_fd(&tree->fd);
}

static mode_t mode_of(const struct tree *tree, const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd = open_inside(tree, path, O_PATH);
    return fd >= 0 && fstat(fd, &status) == 0 ? status.st_mode : 0;
}

static bool read_path(const struct tree *tree, const char *path, struct buffer *out)
{
    /* Opening a device can have effects, and a pipe would never end. */
    if (!S_ISREG(mode_of(tree, path)))
        return false;
    AUTO_CLOSE int fd = open_inside(tree, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 && read_to_end(fd, FILE_MAX, out))
        return true;
    if (fd >= 0 && errno == EFBIG)
        say("%s is larger than %zu MiB, so the audit goes without it", path, FILE_MAX / MIB);
    buffer_free(out);
    return false;
}

bool tree_read(const struct tree *tree, struct buffer *out, const char *format, ...)
{
    char path[PATH_MAX];
    FORMAT_PATH(path);
    return read_path(tree, path, out);
}

char *tree_text(const struct tree *tree, const char *format, ...)
{
    char path[PATH_MAX];
    FORMAT_PATH(path);
    AUTO_BUFFER struct buffer contents = {0};
    if (!read_path(tree, path, &contents))
        return NULL;
    const char *text = buffer_text(&contents);
    return text_trim(copy_string(text + (text_starts_with(text, "\xef\xbb\xbf") ? 3 : 0)));
}

long tree_number(const struct tree *tree, const char *format, ...)
{
    char path[PATH_MAX], *end;
    FORMAT_PATH(path);
    AUTO_BUFFER struct buffer contents = {0};
    if (!read_path(tree, path, &contents))
        return -1;
    const char *text = buffer_text(&contents);
    long number = strtol(text, &end, 0);
    return end == text ? -1 : number;
}

bool tree_list(const struct tree *tree, struct strings *out, const char *format, ...)
{
    char path[PATH_MAX];
    FORMAT_PATH(path);
    AUTO_CLOSE int fd = open_inside(tree, path, O_PATH | O_DIRECTORY);
    return fd >= 0 && list_directory(fd, ".", out);
}

bool tree_link(const struct tree *tree, char out[PATH_MAX], const char *format, ...)
{
    char path[PATH_MAX], name[NAME_MAX + 1];
    FORMAT_PATH(path);
    SET_TEXT(name, path_last(path));
    path_to_parent(path);
    AUTO_CLOSE int parent = open_inside(tree, path, O_PATH | O_DIRECTORY);
    ssize_t length = parent < 0 ? -1 : readlinkat(parent, name, out, PATH_MAX - 1);
    out[MAX(length, 0)] = '\0';
    return length > 0;
}

mode_t tree_mode(const struct tree *tree, const char *format, ...)
{
    char path[PATH_MAX];
    FORMAT_PATH(path);
    return mode_of(tree, path);
}

struct field field_of(const char *text, const char *name)
{
    struct field field = {""};
    while (text && !text_starts_with(text, name))
        if ((text = strchr(text, '\n')))
            text++;
    if (!text)
        return field;
    text += strlen(name);
    text += strspn(text, " \t\"'");
    text_format(field.text, sizeof field.text, "%.*s", (int)strcspn(text, "\"'\r\n"), text);
    text_trim(field.text);
    return field;
}
