#include "supervisor/supervisor.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/signals.h"
#include "base/units.h"
#include "policy/file.h"
#include "store/quarantine.h"
#include "supervisor/start_event.h"

/* Isolation comes first, and cannot fail. The marker may be there already. */
static void quarantine(struct supervisor *supervisor, const char *reason)
{
    struct error error;
    if (supervisor->quarantined)
        return;
    supervisor->quarantined = true;
    network_seal(&supervisor->network);
    if (supervisor->hold)
        supervisor->hold(supervisor, true);
    if (!quarantine_mark(&supervisor->entry, reason, &error))
        say("%s", error.text);
    event_log_write(&supervisor->log, "quarantine", json_pack("{so}", "reason", json_text(reason)));
    fdatasync(supervisor->log.fd);
    say("quarantined (%s); `bulkhead release %s` lets it go on", reason,
        registry_name(supervisor->entry.record));
}

static bool release(struct supervisor *supervisor, struct error *error)
{
    if (!quarantine_check(&supervisor->entry, error))
        return false;
    if (!supervisor->quarantined)
        return true;
    supervisor->quarantined = false;
    event_log_write(&supervisor->log, "release", json_object());
    network_unseal(&supervisor->network);
    if (supervisor->hold)
        supervisor->hold(supervisor, false);
    return true;
}

static bool narrow(struct supervisor *supervisor, struct error *error)
{
    AUTO_JSON json_t *json = NULL;
    if (!narrowing_load(supervisor->entry.directory, &json, error) ||
        !narrowing_parse(json, &supervisor->access->narrowing, error))
        return false;
    event_log_write(&supervisor->log, "narrowed", json_pack("{sO?}", "narrowing", json));
    grants_follow_narrowing(&supervisor->network.grants);
    return true;
}

static bool obey(struct orders *orders, const json_t *order, int *fd, struct error *error)
{
    struct supervisor *supervisor = CONTAINER_OF(orders, struct supervisor, orders);
    const char *what = text_at(order, "order");
    if (text_equal(what, "quarantine")) {
        quarantine(supervisor, text_at(order, "reason"));
        return true;
    }
    if (text_equal(what, "release"))
        return release(supervisor, error);
    if (text_equal(what, "allow"))
        return quarantine_check(&supervisor->entry, error) &&
               network_grant(&supervisor->network, text_at(order, "rule"),
                             (uint64_t)json_integer_value(json_object_get(order, "for_ms")), error);
    if (supervisor->change_port &&
        (text_equal(what, "port-add") || text_equal(what, "port-remove")))
        return supervisor->change_port(supervisor, text_equal(what, "port-add"),
                                       text_at(order, "port"), error);
    if (supervisor->begin_saving && text_equal(what, "save"))
        return quarantine_check(&supervisor->entry, error) &&
               (*fd = supervisor->begin_saving(supervisor, error)) >= 0;
    if (supervisor->open_tunnel && text_equal(what, "tunnel"))
        return quarantine_check(&supervisor->entry, error) &&
               supervisor->open_tunnel(supervisor, (uint16_t)number_at(order, "port"), fd, error);
    if (text_equal(what, "narrow"))
        return narrow(supervisor, error);
    if (text_equal(what, "header-values"))
        return (*fd = inspection_await_values(&supervisor->network.inspection, error)) >= 0;
    if (text_equal(what, "follow-denials"))
        return (*fd = denials_follow(&supervisor->network.dialer.denials, error)) >= 0;
    if (text_equal(what, "memory") && !supervisor->open_memory)
        return fail(error, "it is a gate, and the guest's memory is its VMM's");
    if (text_equal(what, "memory"))
        return (*fd = supervisor->open_memory(supervisor, error)) >= 0;
    return fail(error, "its supervisor, version " BULKHEAD_VERSION ", does not know '%s'", what);
}

/* Whoever set a marker may have been killed before it could tell us. */
static void marker_may_have_come(struct watch *watch, uint32_t events)
{
    (void)events;
    struct supervisor *supervisor = CONTAINER_OF(watch, struct supervisor, marker_news);
    while (signals_next(watch->fd, NULL))
        continue;
    AUTO_JSON json_t *own = quarantine_note(supervisor->entry.directory);
    AUTO_JSON json_t *hosts = quarantine_note(supervisor->host_markers);
    const char *reason = text_at(own ? own : hosts, "reason");
    if (own || hosts)
        quarantine(supervisor, *reason ? reason : "its marker was set");
}

/* By signal, since a user may have only 128 inotify descriptors. */
static bool watch_markers(struct supervisor *supervisor, struct error *error)
{
    supervisor->host_markers = quarantine_open_host(error);
    fcntl(supervisor->host_markers, F_NOTIFY, DN_CREATE | DN_MULTISHOT);
    fcntl(supervisor->entry.directory, F_NOTIFY, DN_CREATE | DN_MULTISHOT);
    return supervisor->host_markers >= 0 &&
           (watch_try(supervisor->loop, &supervisor->marker_news, EPOLLIN) ||
            fail_errno(error, "cannot listen for signals"));
}

void supervisor_init(struct supervisor *supervisor, struct loop *loop, struct access *access)
{
    sigset_t news;
    sigemptyset(&news);
    sigaddset(&news, SIGIO);
    sigprocmask(SIG_BLOCK, &news, NULL);
    signal(SIGIO, SIG_DFL);
    supervisor->loop = loop;
    supervisor->access = access;
    secrets_keep_from_forks(&access->secrets);
    supervisor->log.fd = supervisor->entry.directory = supervisor->host_markers = -1;
    supervisor->orders.obey = obey;
    supervisor->marker_news =
        (struct watch){signalfd(-1, &news, SFD_NONBLOCK | SFD_CLOEXEC), 0, marker_may_have_come};
}

static bool keep_policy(const struct supervisor *supervisor, const struct buffer *text,
                        struct error *error)
{
    char path[PATH_MAX];
    return path_join(path, supervisor->entry.path, POLICY_FILE, error) &&
           replace_file(path, buffer_bytes(text), text->length, error);
}

static bool begin_log(struct supervisor *supervisor, const struct buffer *policy,
                      json_t *description, struct error *error)
{
    const json_t *record = supervisor->entry.record;
    struct event_log *log = &supervisor->log;
    if (!(record ? event_log_reopen(log, text_at(record, "id"), error)
                 : event_log_open(log, error)))
        return false;
    AUTO_JSON json_t *fields = json_copy(description);
    if (record)
        json_object_set(fields, "run", value_at(record, "runs"));
    if (log->torn_bytes)
        json_object_set_new(fields, "torn_bytes", json_integer((json_int_t)log->torn_bytes));
    return start_event_write(log, supervisor->access, policy, fields, error);
}

static bool enter_in_registry(struct supervisor *supervisor, json_t *fields, struct error *error)
{
    struct sandbox_entry *entry = &supervisor->entry;
    json_object_del(fields, "env");
    json_object_del(fields, "narrowing");
    json_object_set_new(fields, "pid", json_integer(getpid()));
    if (entry->record) {
        json_object_update(entry->record, fields);
        return record_write(entry->path, entry->record, error);
    }
    json_object_update_new(
        fields, json_pack("{ss ss}", "id", supervisor->log.id, "created", format_now().text));
    return registry_create(entry, json_incref(fields), error);
}

bool supervisor_open(struct supervisor *supervisor, json_t *description, json_t *record,
                     struct error *error)
{
    AUTO_JSON json_t *first_event = description;
    AUTO_JSON json_t *fields = json_copy(description);
    AUTO_BUFFER struct buffer policy = {0};
    json_object_update_new(fields, record);
    policy_format(&supervisor->access->policy, &policy);
    if (!quarantine_check(NULL, error) || !begin_log(supervisor, &policy, first_event, error))
        return false;
    /* Either a quarantine of the host finds this entry, or the second look finds its marker. */
    return enter_in_registry(supervisor, fields, error) &&
           orders_open(&supervisor->orders, supervisor->loop, &supervisor->entry, error) &&
           watch_markers(supervisor, error) && quarantine_check(&supervisor->entry, error) &&
           keep_policy(supervisor, &policy, error);
}

bool supervisor_start_network(struct supervisor *supervisor, struct gate_config config, int tap,
                              bool has_setup, struct error *error)
{
    const struct network_plan plan = {config, tap, supervisor->access, has_setup,
                                      supervisor->entry.directory};
    return network_start(&supervisor->network, supervisor->loop, plan, &supervisor->log, error);
}

void supervisor_suspect(struct supervisor *supervisor, const char *sign)
{
    if (supervisor->access->quarantines_on_fault)
        quarantine(supervisor, sign);
}

/* Each sign counts once, so that a release is not undone by it. */
static void look_for_signs(struct supervisor *supervisor)
{
    const struct network *network = &supervisor->network;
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
    _Static_assert(COUNT_OF(signs) == COUNT_OF(supervisor->signs_seen), "a count for each");
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (signs[i].count > supervisor->signs_seen[i])
            supervisor_suspect(supervisor, signs[i].sign);
        supervisor->signs_seen[i] = signs[i].count;
    }
}

bool supervisor_check(struct supervisor *supervisor, struct error *error)
{
    network_await_cause(&supervisor->network);
    look_for_signs(supervisor);
    return supervisor->quarantined || network_check(&supervisor->network, error);
}

void supervisor_finish(struct supervisor *supervisor, json_t *result)
{
    AUTO_JSON json_t *last_event = result;
    orders_close(&supervisor->orders);
    if (supervisor->log.fd >= 0)
        event_log_write(&supervisor->log, "end", json_copy(last_event));
    if (supervisor->entry.record)
        registry_finish(&supervisor->entry, json_incref(last_event));
}

void supervisor_close(struct supervisor *supervisor)
{
    if (!supervisor->loop)
        return;
    network_free(&supervisor->network);
    watch_close(supervisor->loop, &supervisor->marker_news);
    close_fd(&supervisor->host_markers);
    event_log_close(&supervisor->log);
    registry_close(&supervisor->entry);
    /* The caller may unblock the signal, which would then end it. */
    signal(SIGIO, SIG_IGN);
}
