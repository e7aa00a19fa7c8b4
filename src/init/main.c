/* bulkhead-init: process 1 of the guest. */
#include <signal.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/memory.h"
#include "init/network.h"
#include "init/system.h"
#include "init/tunnels.h"

enum {
    DRAIN_STEP_MS = 10,
    DRAIN_PATIENCE_MS = 5000
};

static void take_other_message(struct worker *worker, const struct guest_message *message)
{
    if (message->type == GUEST_OPEN_TUNNEL)
        tunnels_open(worker, message);
    if (message->type == GUEST_HALT) {
        kill(-1, SIGKILL);
        sync();
        guest_message_send(&worker->channel, &(struct guest_message){.type = GUEST_HALTED});
    }
}

static void drain_network(struct worker *worker)
{
    uint64_t unsent = network_unsent();
    for (int stalled = 0; unsent > 0 && stalled < DRAIN_PATIENCE_MS; stalled += DRAIN_STEP_MS) {
        worker_step(worker, true);
        usleep(DRAIN_STEP_MS * 1000);
        uint64_t now = network_unsent();
        stalled = now < unsent ? 0 : stalled;
        unsent = now;
    }
}

static bool run_job(struct worker *worker, struct error *error)
{
    guest_message_send(&worker->channel, &(struct guest_message){.type = GUEST_AWAKE});
    if (!system_become_unique(&worker->job, error) || !worker_run(worker, error))
        return false;
    drain_network(worker);
    return true;
}

int main(void)
{
    static struct worker worker = {.other_message = take_other_message,
                                   .after_turn = tunnels_report_closed};
    struct error error;
    if (getpid() != 1) {
        say("bulkhead-init is a part of bulkhead, and runs only inside a sandbox");
        return EXIT_OWN_FAILURE;
    }
    umask(0);
    int port = system_boot(&error);
    if (port < 0 || !system_mount_root(getenv(KEEPS_DISK_VARIABLE) != NULL, &error) ||
        !network_configure(&error)) {
        say("%s", error.text);
        reboot(RB_AUTOBOOT);
    }
    worker_open(&worker);
    memory_spare_this_process(true);
    memory_end_stalls(&worker.loop);
    if (getenv(TEMPLATE_VARIABLE))
        system_prepare_template();
    worker_await_job(&worker, port);
    worker_finish(&worker, run_job(&worker, &error), &error);
}
