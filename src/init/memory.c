#include "init/memory.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/files.h"

enum {
    NEARLY_NONE_PERCENT = 3,
    RESERVES_KIB = 24 * 1024 /* what the kernel calls available although it gives it to nobody */
};

/* Shared with the workers, which are forks of this process. */
static uint64_t *own_victims;

static uint64_t statistic(const char *path, const char *label)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    const char *line =
        read_file(path, MIB, &text, &ignored) ? strstr(buffer_text(&text), label) : NULL;
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

static bool is_nearly_gone(void)
{
    return statistic("/proc/meminfo", "MemAvailable:") <
           RESERVES_KIB + statistic("/proc/meminfo", "MemTotal:") * NEARLY_NONE_PERCENT / 100;
}

/* The one that the kernel would choose; 0 if all are spared. */
static pid_t choose_victim(void)
{
    AUTO_STRINGS struct strings names = {0};
    uint64_t pid, victim = 0, highest = 0;
    if (!list_directory(AT_FDCWD, "/proc", &names))
        return 0;
    for (size_t i = 0; i < names.count; i++) {
        char path[64];
        if (!text_to_number(names.items[i], strlen(names.items[i]), INT_MAX, &pid))
            continue;
        text_format(path, sizeof path, "/proc/%s/oom_score", names.items[i]);
        uint64_t score = statistic(path, "");
        if (score > highest) {
            highest = score;
            victim = pid;
        }
    }
    return (pid_t)victim;
}

/* The kernel may end the stall itself at any moment, even because we ask it for figures, and then
 * the next victim would be a bystander. So choose first and count again, which SysRq-f cannot. */
static void stalled(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    static uint64_t victims;
    char line[96];
    struct error error;
    uint64_t known = victims;
    pid_t victim = memory_victims() == known && is_nearly_gone() ? choose_victim() : 0;
    victims = memory_victims();
    if (victim == 0 || victims != known)
        return;
    ++*own_victims;
    kill(victim, SIGKILL);
    text_format(line, sizeof line, "bulkhead-init: Out of memory: Killed process %d\n", victim);
    if (!write_file("/dev/kmsg", line, strlen(line), 0, &error))
        say("%s", error.text);
}

void memory_end_stalls(struct loop *loop)
{
    /* Nothing but reclaim ran for 0.8 s out of one. Without this file, --timeout is what is left.
     */
    static const char trigger[] = "full 800000 1000000";
    static struct watch pressure = {.ready = stalled};
    own_victims =
        mmap(NULL, sizeof *own_victims, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    INVARIANT(own_victims != MAP_FAILED);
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
    return statistic("/proc/vmstat", "\noom_kill ") + (own_victims ? *own_victims : 0);
}

uint64_t memory_bytes_written_out(void)
{
    return statistic("/proc/vmstat", "\npgpgout ") * KIB;
}

uint64_t memory_amount(const char *label)
{
    return statistic("/proc/meminfo", label) * KIB;
}
