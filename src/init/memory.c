#include "init/memory.h"

#include <fcntl.h>

#include "base/files.h"

enum {
    NEARLY_NONE_PERCENT = 3,
    RESERVES_KIB = 24 * 1024 /* what the kernel calls available although it gives it to nobody */
};

static uint64_t statistic(const char *path, const char *label)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    const char *line =
        read_file(path, MIB, &text, &ignored) ? strstr(buffer_text(&text), label) : NULL;
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

static void stalled(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    struct error error;
    /* If the kernel has just ended this stall itself, the next victim would be a bystander. */
    static uint64_t victims;
    uint64_t known = victims;
    if ((victims = memory_victims()) != known)
        return;
    if (statistic("/proc/meminfo", "MemAvailable:") <
            RESERVES_KIB + statistic("/proc/meminfo", "MemTotal:") * NEARLY_NONE_PERCENT / 100 &&
        !write_file("/proc/sysrq-trigger", "f", 1, 0, &error))
        say("%s", error.text);
}

void memory_end_stalls(struct loop *loop)
{
    /* Nothing but reclaim ran for 0.8 s out of one. Without this file, --timeout is what is left.
     */
    static const char trigger[] = "full 800000 1000000";
    static struct watch pressure = {.ready = stalled};
    pressure.fd = open("/proc/pressure/memory", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (write_all(pressure.fd, trigger, sizeof trigger))
        watch_set(loop, &pressure, EPOLLPRI);
}

void memory_spare_this_process(bool spared)
{
    const char *score = spared ? "-1000" : "0";
    struct error error;
    if (!write_file("/proc/self/oom_score_adj", score, strlen(score), 0, &error))
        say("%s", error.text);
}

uint64_t memory_victims(void)
{
    return statistic("/proc/vmstat", "\noom_kill ");
}

uint64_t memory_bytes_written_out(void)
{
    return statistic("/proc/vmstat", "\npgpgout ") * KIB;
}

uint64_t memory_amount(const char *label)
{
    return statistic("/proc/meminfo", label) * KIB;
}
