#include "init/containers.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/process.h"
#include "init/disks.h"
#include "init/memory.h"

#define STORES OUTER_ROOT "/scratch/containers"
#define SOCKET "/run/docker.sock"
#define LOG "/var/log/docker.log"
#define TRUST "/run/bulkhead/trust"
#define BUNDLE_MAX (16 * MIB)

enum {
    LISTEN_FD = 3 /* as systemd passes it */
};

/* Overlays cannot have their upper layers on an overlay, which the root is. */
static const char *const stores[][2] = {{"docker", "/var/lib/docker"},
                                        {"containerd", "/var/lib/containerd"},
                                        {"podman", "/var/lib/containers/storage"}};

/* /run is on the disk, since images keep directories there. */
static const char *const leftovers[] = {
    SOCKET,        "/run/docker.pid", "/run/docker", "/run/containerd", "/run/containers",
    "/run/libpod", "/run/podman",     "/run/crun",   "/run/runc",       TRUST};

static bool has_files(const char *path)
{
    AUTO_STRINGS struct strings names = {0};
    return list_directory(AT_FDCWD, path, &names) && names.count > 0;
}

void containers_prepare(void)
{
    struct error ignored;
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        char source[64];
        const char *target = stores[i][1];
        text_format(source, sizeof source, STORES "/%s", stores[i][0]);
        /* What the image or an earlier release has put there is not hidden. */
        if ((disk_use() == DISK_READ && !has_files(source)) || has_files(target))
            continue;
        mkdir(STORES, 0700);
        mkdir(source, 0711);
        if (make_directories(target, 0755, &ignored) &&
            mount(source, target, NULL, MS_BIND, NULL) == 0)
            mount_note_as_lent(target);
    }
    for (size_t i = 0; disk_use() == DISK_REOPENED && i < COUNT_OF(leftovers); i++)
        remove_tree(AT_FDCWD, leftovers[i]);
}

static bool find_program(const char *name, char path[PATH_MAX])
{
    static const char *const directories[] = {"/usr/bin", "/usr/sbin", "/usr/local/bin"};
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        if (text_format(path, PATH_MAX, "%s/%s", directories[i], name) && access(path, X_OK) == 0)
            return true;
    return false;
}

static struct {
    struct watch listener, ending;
    struct loop *loop;
    const struct job *job;
    char program[PATH_MAX];
    ino_t socket;
} docker;

static int run_daemon(const void *context)
{
    AUTO_STRINGS struct strings env = {0};
    char pid[32];
    (void)context;
    text_format(pid, sizeof pid, "LISTEN_PID=%d", getpid());
    env_set(&env, pid);
    env_set(&env, "LISTEN_FDS=1");
    env_set(&env, DEFAULT_PATH);
    env_inherit(&env, &docker.job->env);
    memory_spare_this_process(false);
    umask(022);
    execve(docker.program, (char *[]){docker.program, (char[]){"-H"}, (char[]){"fd://"}, NULL},
           env.items);
    return 127;
}

static void listen_for_clients(void);

/* Those who wait are turned away, and the next client tries again; unless the user has started a
 * daemon, whose socket has taken the place of ours. */
static void daemon_ended(struct watch *ending, uint32_t events)
{
    struct stat socket;
    (void)events;
    bool is_ours = stat(SOCKET, &socket) < 0 || socket.st_ino == docker.socket;
    watch_close(docker.loop, ending);
    watch_close(docker.loop, &docker.listener);
    if (!is_ours)
        return;
    unlink(SOCKET);
    listen_for_clients();
}

static void start_daemon(struct watch *listener, uint32_t events)
{
    struct error ignored;
    struct child daemon;
    mkdir("/var/log", 0755);
    AUTO_CLOSE int log = open(LOG, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    const struct spawn spawn = {.argv = (const char *[]){"dockerd", NULL},
                                .fds = (int[]){-1, log, log, [LISTEN_FD] = listener->fd},
                                .fd_count = LISTEN_FD + 1,
                                .run = run_daemon};
    watch_set(docker.loop, listener, 0);
    docker.ending = (struct watch){.fd = -1, .ready = daemon_ended};
    if (!child_spawn(&spawn, &daemon, &ignored) ||
        (docker.ending.fd = child_exit_fd(&daemon)) < 0 ||
        !watch_try(docker.loop, &docker.ending, EPOLLIN))
        daemon_ended(&docker.ending, events);
}

/* Whoever can use the socket is root in the guest, so it is for the group that Docker names. */
static void listen_for_clients(void)
{
    const struct sockaddr_un address = {AF_UNIX, SOCKET};
    struct account group = {0};
    struct stat made;
    struct error ignored;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!account_find("0:docker", &group, &ignored))
        group.groups[0] = 0;
    if (bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        chown(SOCKET, 0, group.groups[0]) < 0 || chmod(SOCKET, 0660) < 0 || listen(fd, 64) < 0 ||
        stat(SOCKET, &made) < 0)
        return;
    docker.socket = made.st_ino;
    docker.listener = (struct watch){.fd = take_fd(&fd), .ready = start_daemon};
    watch_set(docker.loop, &docker.listener, EPOLLIN);
}

static void put_trust_file(const char *name, const struct buffer *contents)
{
    char path[PATH_MAX];
    struct error ignored;
    if (path_join(path, TRUST, name, &ignored))
        (void)!write_file(path, buffer_bytes(contents), contents->length, 0644, &ignored);
}

/* Copies the file that `variable` names, and points all that name it at the copy. */
static void copy_named_file(const struct strings *env, const char *variable, const char *name,
                            struct buffer *lines)
{
    const char *original = NULL;
    struct error ignored;
    AUTO_BUFFER struct buffer contents = {0};
    for (size_t i = 0; i < env->count; i++)
        if (text_starts_with(env->items[i], variable))
            original = env->items[i] + strlen(variable);
    if (!original || !read_file(original, BUNDLE_MAX, &contents, &ignored))
        return;
    put_trust_file(name, &contents);
    for (size_t i = 0; i < env->count; i++) {
        const char *each = env->items[i], *equals = strchrnul(each, '=');
        char line[256];
        if (*equals && text_equal(equals + 1, original) &&
            text_format(line, sizeof line, "%.*s=" TRUST "/%s\n", (int)(equals - each), each, name))
            buffer_append(lines, line, strlen(line));
    }
}

/* Also without a CA, so that one command line serves every sandbox. */
static void write_trust(const struct job *job)
{
    struct error ignored;
    AUTO_BUFFER struct buffer lines = {0};
    if (!make_directories(TRUST, 0755, &ignored))
        return;
    mount_note_as_lent(TRUST);
    if (job->authority.count > 0) {
        copy_named_file(&job->env, "SSL_CERT_FILE=", "bundle.pem", &lines);
        copy_named_file(&job->env, "NODE_EXTRA_CA_CERTS=", "ca.pem", &lines);
    }
    put_trust_file("env", &lines);
}

void containers_offer(struct loop *loop, const struct job *job)
{
    static bool has_trust;
    char podman[PATH_MAX];
    if (docker.loop)
        return;
    bool has_docker = find_program("dockerd", docker.program);
    if (!has_trust && (has_docker || find_program("podman", podman))) {
        write_trust(job);
        has_trust = true;
    }
    if (!has_docker)
        return;
    docker.loop = loop;
    docker.job = job;
    listen_for_clients();
}
