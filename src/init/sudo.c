#include "init/sudo.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

#define SUDOERS "/etc/sudoers.d/bulkhead"

enum {
    FIRST_ORDINARY_ID = 1000,
    LIST_SIZE_MAX = 16 * MIB
};

/* Whether a line of passwd, group or shadow has that in its field, which counts from 0. */
static bool is_listed(const char *path, unsigned field, const char *wanted)
{
    AUTO_BUFFER struct buffer contents = {0};
    struct error ignored;
    char *lines =
        read_file(path, LIST_SIZE_MAX, &contents, &ignored) ? buffer_text(&contents) : NULL;
    for (char *line; (line = strsep(&lines, "\n"));) {
        for (unsigned i = 0; i < field; i++)
            strsep(&line, ":");
        if (line && text_equal(strsep(&line, ":"), wanted))
            return true;
    }
    return false;
}

static bool append(const char *path, const char *line, mode_t mode, struct error *error)
{
    char last = '\n';
    AUTO_CLOSE int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, mode);
    off_t size = lseek(fd, 0, SEEK_END);
    return (size >= 0 && (size == 0 || pread(fd, &last, 1, size - 1) == 1) &&
            dprintf(fd, "%s%s\n", last == '\n' ? "" : "\n", line) > 0) ||
           fail_errno(error, "cannot write %s", path);
}

static unsigned free_id(void)
{
    char digits[16];
    for (unsigned id = FIRST_ORDINARY_ID;; id++) {
        text_format(digits, sizeof digits, "%u", id);
        if (!is_listed("/etc/passwd", 2, digits) && !is_listed("/etc/group", 2, digits))
            return id;
    }
}

/* passwd comes last, so that a user who is there is whole. */
static bool add_user(const char *name, unsigned id, struct error *error)
{
    char home[PATH_MAX], group[PATH_MAX], shadow[PATH_MAX], passwd[PATH_MAX];
    text_format(home, sizeof home, "/home/%s", name);
    text_format(group, sizeof group, "%s:x:%u:", name, id);
    text_format(shadow, sizeof shadow, "%s:*:::::::", name);
    text_format(passwd, sizeof passwd, "%s:x:%u:%u::%s:%s", name, id, id, home,
                path_exists("/bin/bash") ? "/bin/bash" : "/bin/sh");
    return make_directories(home, 0755, error) &&
           (chown(home, id, id) == 0 || fail_errno(error, "cannot give %s away", home)) &&
           (is_listed("/etc/group", 0, name) || append("/etc/group", group, 0644, error)) &&
           (is_listed("/etc/shadow", 0, name) || append("/etc/shadow", shadow, 0600, error)) &&
           append("/etc/passwd", passwd, 0644, error);
}

bool sudo_grant(const char *user, struct error *error)
{
    char name[NAME_MAX], who[NAME_MAX + 4], rules[KIB];
    uint64_t id;
    text_format(name, sizeof name, "%.*s", (int)strcspn(user, ":"), user);
    bool is_number = text_to_number(name, strlen(name), UINT32_MAX - 1, &id);
    bool exists = is_listed("/etc/passwd", is_number ? 2 : 0, name);
    text_format(who, sizeof who, is_number ? "#%s" : "\"%s\"", name);
    if (is_number)
        text_format(name, sizeof name, "user%ju", (uintmax_t)id);
    if (!exists && !add_user(name, is_number ? (unsigned)id : free_id(), error))
        return false;
    /* The variables that name the sandbox's authority and its placeholders are needed as root too.
     */
    text_format(rules, sizeof rules,
                "Defaults:%s !env_reset, always_set_home\n%s ALL=(ALL:ALL) NOPASSWD: ALL\n", who,
                who);
    return path_exists(SUDOERS) || (make_directories("/etc/sudoers.d", 0755, error) &&
                                    write_file(SUDOERS, rules, strlen(rules), 0440, error));
}
