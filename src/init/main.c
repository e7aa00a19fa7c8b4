/* bulkhead-init: process 1 of the guest. */
#include <sched.h>
#include <signal.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/freeze.h"
#include "init/memory.h"
#include "init/modules.h"
#include "init/network.h"
#include "init/processors.h"
#include "init/system.h"
#include "init/trim.h"
#include "init/tunnels.h"

enum {
    DRAIN_STEP_MS = 10,
    DRAIN_TIMEOUT_MS = 5000
};

static void take_other_message(struct worker *worker, const struct guest_message *message)
{
    freeze_take_message(worker, message);
    if (message->type == GUEST_OPEN_TUNNEL || message->type == GUEST_OPEN_CALL)
        tunnels_open(worker, message);
    if (message->type == GUEST_SET_CLOCK)
        system_follow_clock(message->unix_time_ns);
    if (message->type == GUEST_HALT) {
        kill(-1, SIGKILL);
        sync();
        guest_message_send(&worker->channel, &(struct guest_message){.type = GUEST_HALTED});
    }
}

static void after_turn(struct worker *worker)
{
    tunnels_report_closed(worker);
    freeze_if_asked(worker);
}

static void drain_network(struct worker *worker)
{
    uint64_t unsent = network_unsent();
    for (int stalled = 0; unsent > 0 && stalled < DRAIN_TIMEOUT_MS; stalled += DRAIN_STEP_MS) {
        worker_step(worker, true);
        usleep(DRAIN_STEP_MS * 1000);
        uint64_t now = network_unsent();
        stalled = now < unsent ? 0 : stalled;
        unsent = now;
    }
}

static bool run_main_job(struct worker *worker, struct error *error)
{
    guest_message_send(&worker->channel, &(struct guest_message){.type = GUEST_AWAKE});
    if (!system_become_unique(&worker->job, error) || !worker_run(worker, error))
        return false;
    drain_network(worker);
    return true;
}

/* It touches no disk before it has its job, so that one template serves every sandbox. */
static _Noreturn void be_a_reader(struct worker *worker, int port)
{
    struct error error;
    worker_await_job(worker, port);
    guest_message_send(&worker->channel, &(struct guest_message){.type = GUEST_AWAKE});
    env_default(&worker->job.env, DEFAULT_PATH);
    bool done = system_mount_root(&error) &&
                (!worker->job.has_layer || workspace_lay_over_layer(&error)) &&
                worker_run(worker, &error);
    worker_finish(worker, done, &error);
}

/* A halt must be heard even in a storm of processes. Children do not inherit this. */
static void take_precedence(void)
{
    sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){0});
    setpriority(PRIO_PROCESS, 0, PRIO_MIN);
}

int main(int argc, char **argv)
{
    static struct worker worker = {.other_message = take_other_message, .after_turn = after_turn};
    struct error error;
    if (is_called_as_modprobe(argc, argv))
        return modprobe(argv[3]);
    if (getpid() != 1) {
        say("bulkhead-init is a part of bulkhead, and runs only inside a sandbox");
        return EXIT_OWN_FAILURE;
    }
    umask(0);
    int port = system_boot(&error);
    worker_open(&worker);
    if (port >= 0 && disk_use() == DISK_READ)
        be_a_reader(&worker, port);
    if (port < 0 || !system_mount_root(&error) || !network_configure(&error) ||
        !processors_start_rest(&error)) {
        say("%s", error.text);
        reboot(RB_AUTOBOOT);
    }
    if (disk_is_kept())
        take_precedence();
    memory_spare_this_process(true);
    memory_end_stalls(&worker.loop);
    trim_now_and_then(&worker.loop);
    if (getenv(TEMPLATE_VARIABLE))
        system_prepare_template();
    worker_await_job(&worker, port);
    worker_finish(&worker, run_main_job(&worker, &error), &error);
}
