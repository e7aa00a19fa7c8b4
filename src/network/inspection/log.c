/* What the courier reports, as events. The host and port are ours; only the rest is its word. */
#include <ctype.h>

#include "network/inspection/state.h"
#include "wire/http_message.h"

enum {
    USES_LOGGED_MAX = 10000, /* for each secret and host; beyond that, only each doubling is */
    PATH_LOGGED_MAX = 256,
};

static json_t *describe_use(struct inspection_state *state, size_t index)
{
    const struct secret_host *host = &state->secrets->hosts[index];
    AUTO_BUFFER struct buffer headers = {0};
    json_t *fields = destination_json(
        &(struct destination){.name = host->name, .protocol = IPPROTO_TCP, .port = host->port});
    state->uses_logged[index] = state->uses[index];
    json_object_update_new(fields, json_pack("{ss ss sI}", "name", host->secret->variable, "header",
                                             secret_host_headers(host, &headers), "uses",
                                             (json_int_t)state->uses[index]));
    return fields;
}

static json_t *with_request(json_t *fields, const struct inspection_message *report)
{
    char path[PATH_LOGGED_MAX + 1];
    text_format(path, sizeof path, "%s", report->path);
    if (report->method[0])
        json_object_update_new(fields, json_pack("{so so}", "method", json_text(report->method),
                                                 "path", json_text(path)));
    return fields;
}

static bool is_about_its_own_host(const struct inspection_state *state,
                                  const struct passage *passage,
                                  const struct inspection_message *report)
{
    const struct secret_host *host =
        report->secret < state->secrets->host_count ? &state->secrets->hosts[report->secret] : NULL;
    return host && text_equal(host->name, passage->dial.to.name) &&
           host->port == passage->dial.to.port;
}

/* The request went on, but its server will hardly say why it fails. */
static bool log_misplaced(const struct inspection_state *state, const struct destination *to,
                          const struct inspection_message *report)
{
    const char *variable = state->secrets->hosts[report->secret].secret->variable;
    char header[SECRET_NAME_SIZE];
    struct error line;
    if (!http_is_token(report->text) || !text_format(header, sizeof header, "%s", report->text))
        return false;
    for (char *letter = header; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    error_set(&line,
              "%s got only the placeholder of %s in the header %s; to send the value there, add "
              "--secret-header %s=%s",
              destination_format(to).text, variable, header, variable, header);
    json_t *record = with_request(destination_json(to), report);
    json_object_update_new(record, json_pack("{ss ss ss}", "reason", "secret-in-other-header",
                                             "name", variable, "header", header));
    denials_add_record(&state->dialer->denials, record, line.text);
    return true;
}

static bool log_use(struct inspection_state *state, const struct passage *passage,
                    const struct inspection_message *report)
{
    struct event_log *log = state->dialer->log;
    uint64_t uses = ++state->uses[report->secret];
    if (event_log_full(log) ||
        (uses > USES_LOGGED_MAX && uses < 2 * state->uses_logged[report->secret]))
        return true;
    json_t *fields = with_request(describe_use(state, report->secret), report);
    json_object_set_new(fields, "flow", json_integer((json_int_t)passage->dial.number));
    event_log_write(log, "secret", fields);
    return true;
}

/* Our own policy says which rule it was, unless that has changed meanwhile. */
static void log_refusal(const struct inspection_state *state, const struct destination *to,
                        const struct inspection_message *report, const char *line)
{
    static const char *const reasons[REQUEST_REFUSALS] = {
        [REQUEST_AGAINST_POLICY] = "no-rule",
        [REQUEST_FOR_OTHER_HOST] = "other-host",
        [REQUEST_MALFORMED] = "malformed-request",
        [REQUEST_WITHOUT_SECRET] = "secret-unavailable",
        [REQUEST_WITH_AMBIGUOUS_OVERRIDE] = "ambiguous-override",
    };
    struct denials *denials = &state->dialer->denials;
    struct verdict verdict = policy_judge_request(state->policy, to, report->method, report->path);
    if (report->refusal == REQUEST_AGAINST_POLICY && verdict.decision != ALLOWED) {
        denials_add_request(denials, to, report->method, report->path, verdict);
        return;
    }
    json_t *record = with_request(destination_json(to), report);
    json_object_set_new(record, "reason", json_string(reasons[report->refusal]));
    denials_add_record(denials, record, line);
}

bool inspection_log_report(struct inspection_state *state, const struct passage *passage,
                           const struct inspection_message *report)
{
    struct denials *denials = &state->dialer->denials;
    const struct destination to = passage->dial.to;
    struct error line;
    error_set(&line, "%s", report->text);
    if (report->type == INSPECTION_USED)
        return is_about_its_own_host(state, passage, report) && log_use(state, passage, report);
    if (report->type == INSPECTION_MISPLACED)
        return is_about_its_own_host(state, passage, report) && log_misplaced(state, &to, report);
    if (report->type == INSPECTION_FAILED)
        denials_add_failure(denials, &to, line.text);
    else
        log_refusal(state, &to, report, line.text);
    return true;
}

void inspection_log_totals(struct inspection_state *state)
{
    for (size_t i = 0; i < state->secrets->host_count; i++)
        if (state->uses[i] > state->uses_logged[i])
            event_log_write(state->dialer->log, "secret", describe_use(state, i));
}
