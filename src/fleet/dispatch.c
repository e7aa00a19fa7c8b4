/* `fleet run` and `fleet result`: dispatches a request, and waits until Nomad has done with it. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/loop.h"
#include "base/signals.h"
#include "base/units.h"
#include "fleet/delivery.h"
#include "fleet/jobs.h"

/* Short, since a signal is noticed only between two of them. */
#define BLOCKING_WAIT "2s"

enum {
    EXIT_SIGNAL_BASE = 128,
    /* The job goes on without us, so an election or a restart of the servers is sat out. */
    WAITING_TIMEOUT_MS = 2 * 60 * 1000,
    RESTART_TIMEOUT_MS = 2 * 60 * 1000,
    LEAST_INTERVAL_US = 100 * 1000,
    WATCHED_MS = 10 * 1000, /* after which the job is only asked for now and then */
    LONGEST_PAUSE_MS = 6000,
};

/* Blocks for a moment, unless the job has changed since `*index`. */
static json_t *watch_job(struct nomad *nomad, const char *job, uint64_t *index, int signals,
                         struct error *error)
{
    struct nomad_call call = {
        .needs = "read-job", .timeout_ms = WAITING_TIMEOUT_MS, .interrupt = MAX(signals, 0)};
    nomad_path(&call, "job", job, NULL);
    nomad_await_change(&call, *index, BLOCKING_WAIT);
    AUTO_JSON json_t *state = nomad_ask(nomad, &call, error);
    *index = call.index;
    if (flag_at(state, "Dispatched"))
        return json_incref(state);
    if (state)
        error_set(error, "'%s' is not a dispatched job; give the ID that `fleet run -d` printed",
                  job);
    else if (call.status == 404)
        error_set(error, "Nomad has no job '%s'; it forgets one some hours after its end", job);
    else
        error_set(error, "%s; `bulkhead fleet result %s` waits on", error->text, job);
    return NULL;
}

/* A job that a drain has ended is dead for a moment, until `fleet isolate` starts it again. */
static bool was_just_drained(struct nomad *nomad, const char *job, uint64_t *since)
{
    struct error ignored;
    AUTO_JSON json_t *attempts = job_read(nomad, job, "allocations", &ignored);
    const json_t *last = allocation_latest(attempts);
    *since = *since ? *since : monotonic_ms();
    return monotonic_ms() - *since < RESTART_TIMEOUT_MS &&
           (flag_at(last, "DesiredTransition.MigrateDisablePlacement") ||
            allocation_is_alive(last));
}

static int collect(struct nomad *nomad, const char *job, struct delivery *delivery,
                   struct error *error)
{
    /* With no job left to stop, an interrupt may simply end us. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    AUTO_JSON json_t *attempts = job_read(nomad, job, "allocations", error);
    const json_t *last = allocation_latest(attempts);
    if (attempts && !last)
        error_set(error, "the job %s was stopped before it ran", job);
    return last ? delivery_fetch(delivery, nomad, last, json_array_size(attempts), error)
                : FLEET_FAILED;
}

/* `signals` is -1 if the job is to outlive us. */
static int await(struct nomad *nomad, const char *job, int signals, struct delivery *delivery,
                 struct error *error)
{
    uint64_t index = 0, dead_since = 0, limit = (uint64_t)number_at(delivery->settings, "wait_ms");
    bool has_told = false;
    for (uint64_t began = monotonic_ms();; usleep(LEAST_INTERVAL_US)) {
        uint64_t before = index, waited = monotonic_ms() - began;
        if (waited > WATCHED_MS && nomad_pause(waited, LONGEST_PAUSE_MS, MAX(signals, 0)))
            index = 0;
        AUTO_JSON json_t *state = watch_job(nomad, job, &index, signals, error);
        int number = signals_next(signals, NULL);
        if (number) {
            if (!job_stop(nomad, job, error))
                say("the job %s goes on: %s", job, error->text);
            return EXIT_SIGNAL_BASE + number;
        }
        if (!state)
            return FLEET_FAILED;
        if (!text_equal(text_at(state, "Status"), "dead"))
            dead_since = 0;
        else if (flag_at(state, "Stop") || !was_just_drained(nomad, job, &dead_since))
            return collect(nomad, job, delivery, error);
        if (limit && monotonic_ms() - began >= limit) {
            error_set(error, "the job has not ended; `bulkhead fleet result %s` waits on", job);
            return FLEET_FAILED;
        }
        if (!has_told && index == before && text_equal(text_at(state, "Status"), "pending") &&
            (has_told = job_is_blocked(nomad, job, error)))
            notify("waiting for %s", error->text);
    }
}

int fleet_run(struct nomad *nomad, const json_t *settings, struct error *error)
{
    AUTO_DELIVERY struct delivery delivery = {0};
    AUTO_CLOSE int signals = signals_open(false, error);
    AUTO_JSON json_t *id = signals >= 0 && delivery_open(&delivery, settings, error)
                               ? job_dispatch(nomad, text_at(settings, "job"),
                                              value_at(settings, "request"), NULL, error)
                               : NULL;
    const char *job = text_of(id);
    if (!*job)
        return FLEET_FAILED;
    if (!flag_at(settings, "detach"))
        return await(nomad, job, signals, &delivery, error);
    print_line("%s", job);
    return 0;
}

int fleet_result(struct nomad *nomad, const json_t *settings, struct error *error)
{
    AUTO_DELIVERY struct delivery delivery = {0};
    return delivery_open(&delivery, settings, error)
               ? await(nomad, text_at(settings, "job"), -1, &delivery, error)
               : FLEET_FAILED;
}
