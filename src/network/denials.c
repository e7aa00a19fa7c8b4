#include "network/denials.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

void denials_open(struct denials *denials, struct event_log *log)
{
    *denials = (struct denials){
        .log = log, .denied = json_object(), .notices = json_object(), .failures = json_object()};
}

void denials_close(struct denials *denials)
{
    json_decref(denials->denied);
    json_decref(denials->notices);
    json_decref(denials->failures);
    while (denials->follower_count)
        close_fd(&denials->followers[--denials->follower_count]);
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

json_t *rule_describe(const struct rule *rule, json_t *fields)
{
    if (rule)
        json_object_set_new(fields, "rule", json_text(rule->text));
    if (rule && rule->origin[0])
        json_object_set_new(fields, "rule_from", json_text(rule->origin));
    return fields;
}

json_t *rules_json(const struct policy *policy, bool denials)
{
    json_t *texts = json_array();
    for (size_t i = 0; i < policy->count; i++)
        if (policy->rules[i]->deny == denials)
            json_array_append_new(texts, json_text(policy->rules[i]->text));
    return texts;
}

json_t *verdict_json(struct verdict verdict, const struct destination *to, const char *method,
                     const char *target)
{
    json_t *record = destination_json(to);
    json_object_set_new(record, "reason", json_string(verdict_reason(verdict)));
    if (verdict.ceiling)
        json_object_set_new(record, "ceiling", json_text(verdict.ceiling->path));
    if (!verdict_can_be_allowed(verdict))
        return rule_describe(verdict.rule, record);
    json_object_set_new(record, "allow", json_text(policy_suggest_rule(to, method, target).text));
    return record;
}

static void forget_follower(struct denials *denials, size_t index)
{
    close_fd(&denials->followers[index]);
    denials->followers[index] = denials->followers[--denials->follower_count];
}

int denials_follow(struct denials *denials, struct error *error)
{
    int theirs = -1;
    for (size_t i = denials->follower_count; i-- > 0;)
        if (poll(&(struct pollfd){.fd = denials->followers[i]}, 1, 0) > 0)
            forget_follower(denials, i);
    if (denials->follower_count == FOLLOWERS_MAX)
        error_set(error, "%d commands follow its denials already", FOLLOWERS_MAX);
    else if (make_socket_pair(SOCK_SEQPACKET, &denials->followers[denials->follower_count],
                              &theirs))
        denials->follower_count++;
    else
        error_set_errno(error, "cannot make a socket pair");
    return theirs;
}

/* A follower that lags misses some, and holds nobody up. */
static void send_notice(struct denials *denials, const char *notice)
{
    for (size_t i = denials->follower_count; notice && i-- > 0;)
        if (!send_with_fd(denials->followers[i], notice, strlen(notice), -1) && errno != EAGAIN)
            forget_follower(denials, i);
}

static void tell_followers(struct denials *denials, const char *key)
{
    send_notice(denials, json_string_value(json_object_get(denials->notices, key)));
}

void denials_tell(struct denials *denials, const char *line)
{
    AUTO_JSON json_t *notice = json_pack("{so}", "line", json_text(line));
    AUTO_BUFFER struct buffer text = {0};
    json_serialise(notice, false, &text);
    send_notice(denials, buffer_text(&text));
    notify("%s", line);
}

static bool is_new(struct denials *denials, const char *key)
{
    json_t *count = json_object_get(json_object_get(denials->denied, key), "count");
    bool has_room = json_object_size(denials->denied) < DENIALS_MAX;
    denials->total++;
    denials->unlisted += !count && !has_room;
    json_integer_set(count, json_integer_value(count) + 1);
    tell_followers(denials, key);
    return !count && has_room;
}

static void note(struct denials *denials, const char *key, json_t *record, const char *line)
{
    size_t known = json_object_size(denials->denied);
    event_log_write(denials->log, "denied", json_copy(record));
    AUTO_JSON json_t *notice = json_pack("{so sO}", "line", json_text(line), "denial", record);
    AUTO_BUFFER struct buffer text = {0};
    json_serialise(notice, false, &text);
    json_object_set_new_nocheck(denials->notices, key, json_string(buffer_text(&text)));
    tell_followers(denials, key);
    json_object_set_new(record, "count", json_integer(1));
    json_object_set_new_nocheck(denials->denied, key, record);
    if (known < DENIALS_TOLD_MAX)
        notify("%s", line);
    else if (known == DENIALS_TOLD_MAX)
        notify("further denials are only in %s", denials->log->path);
}

void denials_add(struct denials *denials, const struct destination *to, struct verdict verdict)
{
    denials_add_request(denials, to, NULL, NULL, verdict);
}

void denials_add_request(struct denials *denials, const struct destination *to, const char *method,
                         const char *path, struct verdict verdict)
{
    char bare_path[RULE_TEXT_MAX] = "";
    struct error key, why;
    if (method)
        text_format(bare_path, sizeof bare_path, "%.*s", (int)strcspn(path, "?"), path);
    error_set(&key, "%s %s %s", destination_format(to).text, method ? method : "", bare_path);
    if (!is_new(denials, key.text))
        return;
    json_t *record = verdict_json(verdict, to, method, path);
    if (method)
        json_object_update_new(record, json_pack("{so so}", "method", json_text(method), "path",
                                                 json_text(bare_path)));
    verdict_explain(verdict, to, method, path, &why);
    note(denials, key.text, record, why.text);
}

void denials_add_record(struct denials *denials, json_t *record, const char *line)
{
    if (is_new(denials, line))
        note(denials, line, record, line);
    else
        json_decref(record);
}

void denials_add_hello(struct denials *denials, const struct destination *to, enum refusal refusal,
                       const char *named)
{
    static const char *const reasons[][2] = {
        [REFUSAL_OTHER_NAME] = {"tls-other-name", "names another host, "},
        [REFUSAL_NO_NAME] = {"tls-no-name", "names no host"},
        [REFUSAL_MALFORMED] = {"tls-malformed", "is malformed"}};
    struct error line;
    char shown[NAME_SIZE];
    text_escape(shown, sizeof shown, named, refusal == REFUSAL_OTHER_NAME ? strlen(named) : 0);
    error_set(&line, "denied %s: its TLS ClientHello %s%s; the client must name the host it dials",
              destination_format(to).text, reasons[refusal][1], shown);
    if (!is_new(denials, line.text))
        return;
    json_t *record = destination_json(to);
    json_object_set_new(record, "reason", json_string(reasons[refusal][0]));
    if (*shown)
        json_object_set_new(record, "server_name", json_string(shown));
    note(denials, line.text, record, line.text);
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
    struct error line;
    error_set(&line, "cannot reach %s: %s", key.text, why);
    denials_tell(denials, line.text);
}

json_t *denials_report(const struct denials *denials)
{
    json_t *report = json_array(), *record;
    const char *key;
    json_object_foreach (denials->denied, key, record)
        json_array_append(report, record);
    return report;
}
