#include "supervisor/transfer.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>

#include "image/store.h"
#include "supervisor/quarantine.h"
#include "supervisor/sandbox.h"
#include "wire/gate_message.h"

static bool takes_jobs(const struct sandbox_entry *entry, struct error *error)
{
    return quarantine_check(entry, error) &&
           (!text_equal(text_at(entry->record, "kind"), "gate") ||
            fail(error, "%s is a gate for another VMM, and has no files or commands",
                 registry_name(entry->record)));
}

int sandbox_connect(const struct sandbox_entry *entry, struct error *error)
{
    if (!takes_jobs(entry, error))
        return -1;
    int control = registry_connect(entry, SOCKET_JOBS);
    if (control < 0)
        error_set(error, "the sandbox %s is not running; `bulkhead ps` shows how it ended",
                  registry_name(entry->record));
    return control;
}

static void read_kept_disk(const struct sandbox_entry *entry, struct session_plan *session,
                           struct outcome *outcome)
{
    const char *kernel = text_at(entry->record, "kernel_path");
    AUTO_CLOSE int disk = openat(entry->directory, "disk", O_RDWR | O_CLOEXEC);
    if (disk < 0) {
        say("the sandbox %s has ended, and only one with a --name keeps its files",
            registry_name(entry->record));
        outcome->kind = OUTCOME_ERROR;
        return;
    }
    flock(disk, LOCK_EX);
    struct sandbox_plan plan = {
        .session = *session,
        .machine = {.accelerator =
                        text_equal(text_at(entry->record, "accel"), "tcg") ? ACCEL_TCG : ACCEL_AUTO,
                    .cpus = 1,
                    .mtu = MTU_SANDBOX,
                    .memory = 512 * MIB,
                    .disk = (uint64_t)json_integer_value(json_object_get(entry->record, "disk"))},
        .image_name = BUILT_IN_IMAGE,
        .kernel_choice = path_exists(kernel) ? kernel : NULL,
        .reopen_disk = disk,
    };
    sandbox_run(&plan, outcome);
    *session = plan.session;
    plan.session = (struct session_plan){0};
    sandbox_plan_free(&plan);
}

int transfer_out(const struct sandbox_entry *entry, struct session_plan *plan)
{
    struct outcome outcome = {0};
    sigset_t mask;
    if (!takes_jobs(entry, &outcome.error)) {
        say("%s", outcome.error.text);
        return EXIT_OWN_FAILURE;
    }
    sigprocmask(SIG_SETMASK, NULL, &mask);
    plan->hides_output = true;
    if (!plan->results_max)
        plan->results_max = (uint64_t)json_integer_value(json_object_get(entry->record, "disk"));
    int control = registry_connect(entry, SOCKET_JOBS);
    if (control >= 0)
        session_run(plan, control, &outcome);
    else if (!registry_is_running(entry->directory))
        read_kept_disk(entry, plan, &outcome);
    else
        say("the sandbox %s does not answer; `bulkhead stop` ends it",
            registry_name(entry->record));
    json_decref(outcome.details);
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    /* No command ran, so an exit code is only the guest's mischief. */
    return outcome.kind == OUTCOME_EXITED && outcome.code ? EXIT_OWN_FAILURE
                                                          : outcome_exit_status(&outcome);
}
