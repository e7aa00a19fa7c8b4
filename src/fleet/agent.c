/* On every node: audits it, keeps its metadata true, and carries out orders. It is there before it
 * is needed, because Nomad starts nothing on a node that has been made ineligible. */
#include <poll.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/loop.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/units.h"
#include "fleet/node_orders.h"
#include "store/quarantine.h"
#include "store/registry.h"

enum {
    TURN_MS = 1000,
    LOOK_INTERVAL_MS = 15 * 1000,
    AUDIT_RETRY_MS = 60 * 1000,
    NOMAD_NEARBY_TIMEOUT_MS = 2000
};

struct agent {
    struct nomad *nomad;
    const json_t *settings;
    json_t *wanted, *published; /* metadata */
    uint64_t next_audit, next_look;
    char answered[32];
};

/* Runs `bulkhead` and returns what it printed, which some commands do even as they fail. */
static json_t *run_bulkhead(const struct agent *agent, const json_t *words, struct error *error)
{
    AUTO_STRINGS struct strings argv = {0};
    AUTO_BUFFER struct buffer output = {0};
    strings_add(&argv, text_at(agent->settings, "program"));
    for (size_t i = 0; i < json_array_size(words); i++)
        strings_add(&argv, text_in(words, i));
    strings_add(&argv, "--json");
    if (child_run(&(struct spawn){.argv = (const char *const *)argv.items}, &output, error))
        error->text[0] = '\0';
    return json_loads(buffer_text(&output), 0, NULL);
}

static const char *worst_of(const json_t *audit, const char *scope, const char *if_none)
{
    const char *worst = NULL;
    size_t index;
    const json_t *finding;
    json_array_foreach (value_at(audit, "findings"), index, finding) {
        const char *status = text_at(finding, "status");
        if (!text_equal(text_at(finding, "scope"), scope))
            continue;
        if (text_equal(status, "affected"))
            return "affected";
        if (!text_equal(status, "fixed") && !text_equal(status, "not-affected"))
            worst = "unknown";
        else if (!worst)
            worst = "fixed";
    }
    return worst ? worst : if_none;
}

static void run_audit(struct agent *agent)
{
    char path[PATH_MAX];
    struct error error;
    struct utsname system;
    AUTO_JSON json_t *words = json_pack("[s]", "audit");
    json_array_extend(words, value_at(agent->settings, "rest"));
    AUTO_JSON json_t *audit = run_bulkhead(agent, words, &error);
    if (!audit || !path_join(path, text_at(agent->settings, "directory"), AUDIT_FILE, &error) ||
        !json_replace_file(path, audit, &error))
        say("the audit failed: %s", error.text);
    const char *outer = worst_of(audit, "outer-host", "none");
    uint64_t interval = (uint64_t)number_at(agent->settings, "every_ms");
    uname(&system);
    put_text(agent->wanted, META_AUDIT,
             text_equal(outer, "affected") ? outer : worst_of(audit, "this-kernel", "unknown"));
    put_text(agent->wanted, META_OUTER_HOST, audit ? outer : "unknown");
    put_text(agent->wanted, META_KERNEL, system.release);
    put_text(agent->wanted, META_AUDITED, format_now().text);
    agent->next_audit = monotonic_ms() + (audit ? interval : MIN(interval, AUDIT_RETRY_MS));
}

static void count_quarantined(struct agent *agent)
{
    struct error ignored;
    AUTO_JSON json_t *records = registry_list(&ignored);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(records); i++)
        count += text_equal(text_at(json_array_get(records, i), "state"), "quarantined");
    put_format(agent->wanted, META_HELD, "%zu", count);
}

/* What could not be stored is tried again at the next turn. */
static void publish(struct agent *agent)
{
    static bool has_failed;
    struct error error;
    put_text(agent->wanted, META_QUARANTINED, quarantine_host_is_marked() ? "true" : "false");
    if (json_equal(agent->wanted, agent->published))
        return;
    bool stored =
        metadata_change(agent->nomad, NULL, agent->wanted, NOMAD_NEARBY_TIMEOUT_MS, &error);
    if (stored)
        json_object_update(agent->published, agent->wanted);
    else if (!has_failed)
        say("cannot set the node's metadata: %s", error.text);
    has_failed = !stored;
}

static void answer_with(struct agent *agent, const json_t *answer)
{
    count_quarantined(agent);
    json_object_update_new(agent->wanted, metadata_wrap(META_ANSWER, answer));
    publish(agent);
}

static json_t *quarantine(const struct agent *agent, const char *reason, struct error *error)
{
    AUTO_JSON json_t *words = json_pack("[ssss]", "quarantine", "--all", "--reason",
                                        *reason ? reason : "bulkhead fleet isolate");
    return run_bulkhead(agent, words, error);
}

static void isolate(struct agent *agent, const json_t *order, json_t *answer, struct error *error)
{
    char path[PATH_MAX], name[64];
    AUTO_JSON json_t *held = quarantine(agent, text_at(order, "reason"), error);
    size_t count = json_array_size(value_at(held, "sandboxes"));
    /* The evidence is saved even if a sandbox could not be isolated. */
    json_object_set_new(answer, "sandboxes",
                        *error->text ? json_null() : json_integer((json_int_t)count));
    put_text(answer, "error", error->text);
    answer_with(agent, answer);
    /* Not in the allocation's directory, which Nomad removes and lets others read. */
    text_format(name, sizeof name, "%.10s-%ju.tar", format_now().text, (uintmax_t)unix_time_ms());
    if (!home_directory(HOME_STATE, "evidence", path, error) || !path_join(path, path, name, error))
        return;
    AUTO_JSON json_t *words =
        json_pack("[sssso]", "evidence", "export", "--all", "-o", json_text(path));
    if (flag_at(order, "memory"))
        add_word(words, "--memory");
    AUTO_JSON json_t *bundle = run_bulkhead(agent, words, error);
    put_text(answer, "path", text_at(bundle, "path"));
    put_text(answer, "head", text_at(bundle, "head"));
}

static void restore(struct agent *agent, json_t *answer, struct error *error)
{
    AUTO_JSON json_t *words = json_pack("[ss]", "release", "--all");
    run_audit(agent);
    json_decref(run_bulkhead(agent, words, error));
    put_text(answer, "audit", metadata_text(agent->wanted, META_AUDIT));
}

static void look_for_order(struct agent *agent)
{
    struct error error = {.text = ""};
    AUTO_JSON json_t *metadata = metadata_read(agent->nomad, NULL, NOMAD_NEARBY_TIMEOUT_MS, &error);
    AUTO_JSON json_t *order = metadata_object(metadata, META_ORDER);
    AUTO_JSON json_t *last = metadata_object(metadata, META_ANSWER);
    const char *id = text_at(order, "id"), *kind = text_at(order, "order"), *key;
    const json_t *value;
    agent->next_look = monotonic_ms() + (metadata ? LOOK_INTERVAL_MS : TURN_MS);
    count_quarantined(agent);
    /* Others may have changed what we published. */
    json_object_clear(agent->published);
    json_object_foreach (agent->wanted, key, value)
        json_object_set(agent->published, key, json_object_get(metadata, key));
    if (!*id || text_equal(id, agent->answered) ||
        (text_equal(id, text_at(last, "id")) && flag_at(last, "done")))
        return;
    SET_TEXT(agent->answered, id);
    AUTO_JSON json_t *answer = json_pack("{si ss}", "schema", JSON_SCHEMA, "id", id);
    error.text[0] = '\0';
    if (text_equal(kind, "isolate"))
        isolate(agent, order, answer, &error);
    else if (text_equal(kind, "restore"))
        restore(agent, answer, &error);
    else
        error_set(&error, "this agent does not know the order; update Bulkhead on the node");
    put_text(answer, "error", error.text);
    json_object_set_new(answer, "done", json_true());
    say("%s: %s", kind, *error.text ? error.text : "done");
    answer_with(agent, answer);
}

static void serve(struct agent *agent, int signals)
{
    for (int number = 0; !number || number == SIGNAL_LOOK || number == SIGNAL_QUARANTINE;) {
        struct error ignored;
        if (monotonic_ms() >= agent->next_audit && !number)
            run_audit(agent);
        if (number || monotonic_ms() >= agent->next_look)
            look_for_order(agent);
        if (number == SIGNAL_QUARANTINE && !quarantine_host_is_marked())
            json_decref(quarantine(agent, "", &ignored));
        publish(agent);
        poll(&(struct pollfd){.fd = signals, .events = POLLIN}, 1, TURN_MS);
        number = signals_next(signals, NULL);
    }
}

int fleet_agent(struct nomad *nomad, const json_t *settings, struct error *error)
{
    AUTO_JSON json_t *wanted = json_object(), *published = json_object();
    struct agent agent = {
        .nomad = nomad, .settings = settings, .wanted = wanted, .published = published};
    AUTO_CLOSE int signals = signals_open(false, error);
    if (signals < 0)
        return FLEET_FAILED;
    serve(&agent, signals);
    /* A node that nobody audits, and that cannot be told to quarantine, gets no more sandboxes. */
    AUTO_JSON json_t *withdrawal = json_pack("{sn}", META_AUDIT);
    return metadata_change(nomad, NULL, withdrawal, NOMAD_NEARBY_TIMEOUT_MS, error) ? 0
                                                                                    : FLEET_FAILED;
}
