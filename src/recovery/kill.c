#include "recovery/kill.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

struct process {
    long pid, parent;
};

/* The number after `label` in a file of /proc, or 0. */
static long proc_number(const char *path, const char *label)
{
    struct error ignored;
    AUTO_BUFFER struct buffer text = {0};
    const char *at =
        read_file(path, 64 * KIB, &text, &ignored) ? strstr(buffer_text(&text), label) : NULL;
    return at ? strtol(at + strlen(label), NULL, 10) : 0;
}

static long parent_of(long pid)
{
    char path[64];
    text_format(path, sizeof path, "/proc/%ld/status", pid);
    return proc_number(path, "\nPPid:");
}

static long pid_of(int pidfd)
{
    char path[64];
    text_format(path, sizeof path, "/proc/self/fdinfo/%d", pidfd);
    return proc_number(path, "\nPid:");
}

static struct process *list_processes(size_t *count)
{
    AUTO_STRINGS struct strings names = {0};
    bool listed = list_directory(AT_FDCWD, "/proc", &names);
    struct process *all = allocate(names.count + 1, sizeof *all);
    uint64_t pid;
    for (size_t i = 0; listed && i < names.count; i++)
        if (text_to_number(names.items[i], strlen(names.items[i]), INT32_MAX, &pid))
            all[(*count)++] = (struct process){(long)pid, parent_of((long)pid)};
    return all;
}

static void add(struct victims *victims, int pidfd)
{
    victims->pidfds = reallocate(victims->pidfds, victims->count + 1, sizeof pidfd);
    victims->pidfds[victims->count++] = pidfd;
}

/* They would die with their parent anyway, but later, and we must know when the gate is gone. */
static void add_descendants(struct victims *victims)
{
    size_t count = 0;
    AUTO_FREE struct process *all = list_processes(&count);
    for (size_t done = 0; done < victims->count; done++) {
        long parent = pid_of(victims->pidfds[done]);
        for (size_t i = 0; parent > 0 && i < count; i++) {
            if (all[i].parent != parent)
                continue;
            AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, all[i].pid, 0);
            /* Its number may have gone to a stranger since it was listed. */
            if (pidfd >= 0 && parent_of(all[i].pid) == parent)
                add(victims, take_fd(&pidfd));
        }
    }
}

bool victims_kill(struct victims *victims, const struct sandbox_entry *entry, struct error *error)
{
    bool signalled = true;
    int supervisor = registry_open_supervisor(entry);
    if (supervisor < 0)
        return !registry_is_running(entry->directory) ||
               fail(error, "its supervisor does not answer and is out of our sight, as in another "
                           "container; kill it there");
    add(victims, supervisor);
    add_descendants(victims);
    for (size_t i = 0; i < victims->count; i++)
        if (syscall(SYS_pidfd_send_signal, victims->pidfds[i], SIGKILL, NULL, 0) < 0 &&
            errno != ESRCH)
            signalled = fail_errno(error, "cannot kill process %ld", pid_of(victims->pidfds[i]));
    return signalled;
}

bool victims_await(struct victims *victims, uint64_t deadline_ms, struct error *error)
{
    bool gone = true;
    for (size_t i = 0; i < victims->count; i++) {
        AUTO_CLOSE int pidfd = victims->pidfds[i];
        if (poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, time_until(deadline_ms)) <= 0)
            gone = fail(error, "process %ld does not end; cut this host off at the switch",
                        pid_of(pidfd));
    }
    free(victims->pidfds);
    *victims = (struct victims){0};
    return gone;
}
