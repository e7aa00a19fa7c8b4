#include "supervisor/station.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/units.h"
#include "policy/file.h"
#include "supervisor/quarantine.h"
#include "supervisor/signals.h"
#include "supervisor/start_event.h"

/* Isolation comes first, and cannot fail. The marker may be there already. */
static void quarantine(struct station *station, const char *reason)
{
    struct error error;
    if (station->quarantined)
        return;
    station->quarantined = true;
    network_seal(&station->network);
    if (station->hold)
        station->hold(station, true);
    if (!quarantine_mark(&station->entry, reason, &error))
        say("%s", error.text);
    event_log_write(&station->log, "quarantine", json_pack("{so}", "reason", json_text(reason)));
    fdatasync(station->log.fd);
    say("quarantined (%s); `bulkhead release %s` lets it go on", reason,
        registry_name(station->entry.record));
}

static bool release(struct station *station, struct error *error)
{
    if (!quarantine_check(&station->entry, error))
        return false;
    if (!station->quarantined)
        return true;
    station->quarantined = false;
    event_log_write(&station->log, "release", json_object());
    network_unseal(&station->network);
    if (station->hold)
        station->hold(station, false);
    return true;
}

static bool obey(struct orders *orders, const json_t *order, int *fd, struct error *error)
{
    struct station *station = CONTAINER_OF(orders, struct station, orders);
    const char *what = text_at(order, "order");
    if (text_equal(what, "quarantine")) {
        quarantine(station, text_at(order, "reason"));
        return true;
    }
    if (text_equal(what, "release"))
        return release(station, error);
    if (text_equal(what, "allow"))
        return quarantine_check(&station->entry, error) &&
               network_grant(&station->network, text_at(order, "rule"),
                             (uint64_t)json_integer_value(json_object_get(order, "for_ms")), error);
    if (text_equal(what, "memory") && !station->open_memory)
        return fail(error, "it is a gate, and the guest's memory is its VMM's");
    if (text_equal(what, "memory"))
        return (*fd = station->open_memory(station, error)) >= 0;
    return fail(error, "its supervisor, version " BULKHEAD_VERSION ", does not know '%s'", what);
}

/* Whoever set a marker may have been killed before it could tell us. */
static void marker_may_have_come(struct watch *watch, uint32_t events)
{
    (void)events;
    struct station *station = CONTAINER_OF(watch, struct station, marker_news);
    while (signals_next(watch->fd, NULL))
        continue;
    AUTO_JSON json_t *own = quarantine_note(station->entry.directory);
    AUTO_JSON json_t *hosts = quarantine_note(station->host_markers);
    const char *reason = text_at(own ? own : hosts, "reason");
    if (own || hosts)
        quarantine(station, *reason ? reason : "its marker was set");
}

/* By signal, since a user may have only 128 inotify descriptors. */
static bool watch_markers(struct station *station, struct error *error)
{
    station->host_markers = quarantine_open_host(error);
    fcntl(station->host_markers, F_NOTIFY, DN_CREATE | DN_MULTISHOT);
    fcntl(station->entry.directory, F_NOTIFY, DN_CREATE | DN_MULTISHOT);
    return station->host_markers >= 0 &&
           (watch_try(station->loop, &station->marker_news, EPOLLIN) ||
            fail_errno(error, "cannot listen for signals"));
}

void station_init(struct station *station, struct loop *loop, struct access *access)
{
    sigset_t news;
    sigemptyset(&news);
    sigaddset(&news, SIGIO);
    sigprocmask(SIG_BLOCK, &news, NULL);
    signal(SIGIO, SIG_DFL);
    station->loop = loop;
    station->access = access;
    secrets_keep_from_forks(&access->secrets);
    station->log.fd = station->entry.directory = station->host_markers = -1;
    station->orders.obey = obey;
    station->marker_news =
        (struct watch){signalfd(-1, &news, SFD_NONBLOCK | SFD_CLOEXEC), 0, marker_may_have_come};
}

static bool keep_policy(const struct station *station, const struct buffer *text,
                        struct error *error)
{
    char path[PATH_MAX];
    return path_join(path, station->entry.path, "policy.txt", error) &&
           write_file(path, buffer_bytes(text), text->length, 0600, error);
}

bool station_open(struct station *station, json_t *description, json_t *record, struct error *error)
{
    AUTO_JSON json_t *first_event = description;
    AUTO_JSON json_t *entry = json_copy(description);
    AUTO_BUFFER struct buffer policy = {0};
    json_object_update_new(entry, record);
    json_object_del(entry, "env");
    policy_format(&station->access->policy, &policy);
    if (!quarantine_check(NULL, error) ||
        !start_event_write(&station->log, station->access, &policy, first_event, error))
        return false;
    json_object_update_new(entry, json_pack("{ss ss si}", "id", station->log.id, "created",
                                            format_now().text, "pid", getpid()));
    /* Either a quarantine of the host finds this entry, or the second look finds its marker. */
    return registry_create(&station->entry, json_incref(entry), error) &&
           orders_open(&station->orders, station->loop, &station->entry, error) &&
           watch_markers(station, error) && quarantine_check(&station->entry, error) &&
           keep_policy(station, &policy, error);
}

bool station_start_network(struct station *station, struct gate_config config, int tap,
                           bool has_setup, struct error *error)
{
    const struct network_plan plan = {config, tap, station->access, has_setup,
                                      station->entry.directory};
    return network_start(&station->network, station->loop, plan, &station->log, error);
}

void station_suspect(struct station *station, const char *sign)
{
    if (station->access->quarantines_on_fault)
        quarantine(station, sign);
}

/* Each sign counts once, so that a release is not undone by it. */
static void look_for_signs(struct station *station)
{
    const struct network *network = &station->network;
    const uint64_t *counts = network->counters.other;
    const struct {
        uint64_t count;
        const char *sign;
    } signs[] = {
        {counts[VQ_LAYOUT] + counts[VQ_AVAIL_JUMP] + counts[VQ_INDEX] + counts[VQ_LOOP] +
             counts[VQ_INDIRECT] + counts[VQ_DIRECTION] + counts[VQ_ADDRESS],
         "the guest broke a ring"},
        {network->counters.dropped[BH_CSUM_IN_HEADER],
         "the guest asked for a checksum inside a header"},
        {network->violated, "the gate sent an invalid message"},
        {network_broke_a_jail(network), "a jailed process made a forbidden system call"},
    };
    _Static_assert(COUNT_OF(signs) == COUNT_OF(station->signs_seen), "a count for each");
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (signs[i].count > station->signs_seen[i])
            station_suspect(station, signs[i].sign);
        station->signs_seen[i] = signs[i].count;
    }
}

bool station_check(struct station *station, struct error *error)
{
    network_await_cause(&station->network);
    look_for_signs(station);
    return station->quarantined || network_check(&station->network, error);
}

void station_finish(struct station *station, json_t *result)
{
    AUTO_JSON json_t *last_event = result;
    orders_close(&station->orders);
    if (station->log.fd >= 0)
        event_log_write(&station->log, "end", json_copy(last_event));
    if (station->entry.record)
        registry_finish(&station->entry, json_incref(last_event));
}

void station_close(struct station *station)
{
    if (!station->loop)
        return;
    network_free(&station->network);
    watch_close(station->loop, &station->marker_news);
    close_fd(&station->host_markers);
    event_log_close(&station->log);
    registry_close(&station->entry);
    /* The caller may unblock the signal, which would then end it. */
    signal(SIGIO, SIG_IGN);
}
