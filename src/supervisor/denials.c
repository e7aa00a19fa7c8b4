#include "supervisor/denials.h"

void denials_open(struct denials *denials, struct event_log *log)
{
    *denials = (struct denials){.log = log, .denied = json_object(), .failures = json_object()};
}

void denials_close(struct denials *denials)
{
    json_decref(denials->denied);
    json_decref(denials->failures);
}

json_t *destination_json(const struct destination *to)
{
    struct destination host = *to;
    host.port = 0;
    json_t *fields = json_pack("{ss}", "host", destination_format(&host).text);
    if (to->port)
        json_object_update_new(fields, json_pack("{si ss}", "port", to->port, "protocol",
                                                 to->protocol == IPPROTO_UDP ? "udp" : "tcp"));
    if (to->address)
        json_object_set_new(fields, "address", json_string(address_format(to->address).text));
    return fields;
}

static void tell(const struct destination *to, struct verdict verdict)
{
    struct destination_text name = destination_format(to), rule = policy_suggest_rule(to);
    /* Brackets would be a pattern to the shell. */
    const char *quote = strchr(rule.text, '[') ? "'" : "";
    if (verdict.decision == DENIED_BY_RULE)
        notify("denied %s by --deny %s", name.text, verdict.rule->text);
    else if (verdict.decision == DENIED_AS_LOCAL)
        notify("denied %s: %s is a local address (%s); to permit it: --allow %s%s%s", name.text,
               address_format(to->address).text, destination_local_kind(to), quote, rule.text,
               quote);
    else
        notify("denied %s: no rule allows it; to permit it: --allow %s%s%s", name.text, quote,
               rule.text, quote);
}

static json_t *describe(const struct destination *to, struct verdict verdict)
{
    static const char *const reasons[] = {[DENIED_BY_DEFAULT] = "no-rule",
                                          [DENIED_BY_RULE] = "deny-rule",
                                          [DENIED_AS_LOCAL] = "local-address"};
    bool by_rule = verdict.decision == DENIED_BY_RULE;
    json_t *record = destination_json(to);
    json_object_set_new(record, "reason", json_string(reasons[verdict.decision]));
    json_object_set_new(record, by_rule ? "rule" : "allow",
                        json_text(by_rule ? verdict.rule->text : policy_suggest_rule(to).text));
    return record;
}

void denials_add(struct denials *denials, const struct destination *to, struct verdict verdict)
{
    struct destination_text key = destination_format(to);
    json_t *count = json_object_get(json_object_get(denials->denied, key.text), "count");
    size_t known = json_object_size(denials->denied);
    denials->total++;
    if (count) {
        json_integer_set(count, json_integer_value(count) + 1);
        return;
    }
    if (known == DENIALS_MAX) {
        denials->unlisted++;
        return;
    }
    json_t *record = describe(to, verdict);
    event_log_write(denials->log, "denied", json_copy(record));
    json_object_set_new(record, "count", json_integer(1));
    json_object_set_new(denials->denied, key.text, record);
    if (known < DENIALS_TOLD_MAX)
        tell(to, verdict);
    else if (known == DENIALS_TOLD_MAX)
        notify("further denials are only in %s", denials->log->path);
}

void denials_add_failure(struct denials *denials, const struct destination *to, const char *why)
{
    struct destination_text key = destination_format(to);
    if (json_object_get(denials->failures, key.text) ||
        json_object_size(denials->failures) == DENIALS_TOLD_MAX)
        return;
    json_t *record = destination_json(to);
    json_object_set_new(record, "reason", json_text(why));
    json_object_set_new(denials->failures, key.text, json_true());
    event_log_write(denials->log, "unreachable", record);
    notify("cannot reach %s: %s", key.text, why);
}

json_t *denials_report(const struct denials *denials)
{
    json_t *report = json_array(), *record;
    const char *key;
    json_object_foreach (denials->denied, key, record)
        json_array_append(report, record);
    return report;
}
