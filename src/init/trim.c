/* Mounting with `discard` would cost a request for each deleted file, while its user waits. */
#include "init/trim.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/files.h"
#include "base/process.h"
#include "init/disks.h"
#include "init/freeze.h"
#include "init/memory.h"

#define WORTH_A_TRIM (32 * MIB)

enum {
    LOOK_INTERVAL_MS = 3000
};

/* Since its last trim. */
struct usage {
    uint64_t written_before, least_free;
    bool is_due; /* at the next look, when the journal has let go of the blocks */
};

static struct loop *own_loop;

static int trim(const void *context)
{
    (void)context;
    struct fstrim_range all = {.len = UINT64_MAX, .minlen = 64 * KIB};
    setpriority(PRIO_PROCESS, 0, PRIO_MAX);
    return ioctl(STDIN_FILENO, FITRIM, &all) < 0;
}

static void start_trim(int top)
{
    struct child child;
    struct error ignored;
    const struct spawn spawn = {
        .argv = (const char *[]){"a trim", NULL}, .fds = &top, .fd_count = 1, .run = trim};
    (void)!child_spawn(&spawn, &child, &ignored);
}

/* A file may come and go between two looks, so what was written counts as well as what was freed.
 */
static void look_at(const char *serial, struct usage *usage, uint64_t written)
{
    struct statvfs room;
    AUTO_CLOSE int top = open_directory(OUTER_ROOT_FD, serial);
    if (top < 0 || fstatvfs(top, &room) < 0 || room.f_flag & ST_RDONLY)
        return;
    if (usage->is_due)
        start_trim(top);
    uint64_t free_now = room.f_bfree * room.f_frsize;
    usage->least_free = usage->least_free ? MIN(usage->least_free, free_now) : free_now;
    usage->is_due = free_now >= usage->least_free + WORTH_A_TRIM ||
                    written >= usage->written_before + WORTH_A_TRIM;
    if (usage->is_due)
        *usage = (struct usage){.written_before = written, .least_free = free_now, .is_due = true};
}

static void look(struct timer *timer)
{
    static struct usage scratch, volumes[VOLUMES_MAX];
    timer_start(own_loop, timer, LOOK_INTERVAL_MS);
    if (disks_are_frozen())
        return;
    uint64_t written = memory_bytes_written_out();
    look_at(SERIAL_SCRATCH, &scratch, written);
    for (size_t i = 0; i < VOLUMES_MAX; i++)
        look_at(volume_serial(i), &volumes[i], written);
}

void trim_now_and_then(struct loop *loop)
{
    static struct timer timer = {.fire = look};
    own_loop = loop;
    loop->now = monotonic_ms();
    timer_start(loop, &timer, LOOK_INTERVAL_MS);
}
