/* What the guest uses at this moment, by its own account. */
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "init/call/call.h"
#include "init/memory.h"

struct ticks {
    uint64_t all, idle;
};

/* The first line has all processors: user, nice, system, idle, waiting for disks, and the rest. */
static struct ticks read_ticks(void)
{
    AUTO_BUFFER struct buffer text = {0};
    struct ticks ticks = {0};
    struct error ignored;
    char *at =
        read_file("/proc/stat", MIB, &text, &ignored) ? strchr(buffer_text(&text), ' ') : NULL;
    for (int column = 0; at && column < 8; column++) {
        uint64_t count = strtoull(at, &at, 10);
        ticks.all += count;
        ticks.idle += column == 3 || column == 4 ? count : 0;
    }
    return ticks;
}

void call_metrics(struct call *call)
{
    enum {
        SAMPLE_US = 200 * 1000
    };
    struct buffer json = {0};
    struct statvfs disk = {0};
    struct timespec now;
    const struct ticks before = read_ticks();
    usleep(SAMPLE_US);
    const struct ticks after = read_ticks();
    uint64_t passed = after.all - before.all, idle = MIN(after.idle - before.idle, passed);
    uint64_t total = memory_amount("MemTotal:");
    statvfs("/", &disk);
    clock_gettime(CLOCK_REALTIME, &now);
    json_write(&json,
               "[{'timestamp':%t,'timestampUnix':%u,'cpuCount':%u,'cpuUsedPct':%u,'memUsed':%u,"
               "'memTotal':%u,'memCache':%u,'diskUsed':%u,'diskTotal':%u}]",
               now, (uint64_t)now.tv_sec, (uint64_t)sysconf(_SC_NPROCESSORS_ONLN),
               100 * (passed - idle) / MAX(passed, 1), total - memory_amount("MemAvailable:"),
               total, memory_amount("\nCached:"),
               (uint64_t)((disk.f_blocks - disk.f_bfree) * disk.f_frsize),
               (uint64_t)(disk.f_blocks * disk.f_frsize));
    call_answer(call, &json);
}
