#include "recovery/evidence/report.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"

enum {
    LINE_MAX_BYTES = 1000,
    PEERS_SHOWN = 20
};

/* The most urgent first. */
static const struct {
    const char *why, *advice;
} reasons[] = {
    {"readable", "rotate, if it is secret: the guest could read its value"},
    {"used", "rotate: the guest never held it, but made requests with it"},
    {"perhaps-used", "rotate: no use is logged, but one cannot be ruled out"},
    {"unused", "rotate only if the host is suspect: the guest never reached its host"},
};

static PRINTF_LIKE(2) void line(struct buffer *out, const char *format, ...)
{
    char plain[LINE_MAX_BYTES], escaped[4 * LINE_MAX_BYTES + 8];
    va_list arguments;
    va_start(arguments, format);
    bool is_cut = vsnprintf(plain, sizeof plain, format, arguments) >= (int)sizeof plain;
    va_end(arguments);
    buffer_append(out, escaped, text_escape(escaped, sizeof escaped, plain, strlen(plain)));
    buffer_append(out, is_cut ? "...\n" : "\n", is_cut ? 4 : 1);
}

static void line_of_words(struct buffer *out, const char *label, const json_t *words)
{
    AUTO_BUFFER struct buffer joined = {0};
    if (json_array_size(words))
        line(out, "%s%s", label, join_words(words, ", ", &joined));
}

static size_t urgency_of(const json_t *rotation)
{
    size_t rank = 0;
    while (rank + 1 < COUNT_OF(reasons) && !text_equal(reasons[rank].why, text_at(rotation, "why")))
        rank++;
    return rank;
}

void report_open(struct report *report)
{
    *report = (struct report){.rotate = json_object()};
}

void report_close(struct report *report)
{
    buffer_free(&report->sections);
    json_decref(report->rotate);
}

static void add_history(struct buffer *out, const json_t *summary)
{
    const json_t *quarantine = value_at(summary, "quarantine");
    line(out, "%s %s %s", *text_at(summary, "kind") ? text_at(summary, "kind") : "sandbox",
         text_at(summary, "id"), text_at(summary, "name"));
    line(out, "  started      %s %s", text_at(summary, "started"), text_at(summary, "program"));
    if (quarantine)
        line(out, "  quarantined  %s %s", text_at(quarantine, "time"),
             text_at(quarantine, "reason"));
    if (value_at(quarantine, "released"))
        line(out, "  released     %s", text_at(quarantine, "released"));
    if (value_at(summary, "ended"))
        line(out, "  ended        %s %s", text_at(summary, "ended"), text_at(summary, "outcome"));
    else if (!flag_at(summary, "running"))
        line(out, "  ended        without a last event: its supervisor was killed, or crashed");
    if (text_equal(text_at(summary, "accel"), "tcg"))
        line(out, "  It ran under emulation, which is no security boundary.");
}

static void add_readable(struct buffer *out, const json_t *summary)
{
    if (!*text_at(summary, "image")) {
        line(out, "  What its guest could read is not known here.");
        return;
    }
    line(out, "  The guest could read:");
    line(out, "    the image %s %s", text_at(summary, "image"), text_at(summary, "image_digest"));
    if (*text_at(summary, "workspace"))
        line(out, "    a copy of %s; rotate any credential in those files or their history",
             text_at(summary, "workspace"));
    line(out, "    its arguments and its input, which are not logged");
    line_of_words(out, "    the variables ", value_at(summary, "env"));
    if (number_at(summary, "further_jobs"))
        line(out, "    the variables and files of later jobs (exec, cp): %ld, not logged",
             number_at(summary, "further_jobs"));
    if (json_array_size(value_at(summary, "secrets")))
        line(out, "    placeholders for its secrets, not their values");
}

static struct short_text size_at(const json_t *object, const char *key)
{
    return format_size((uint64_t)number_at(object, key));
}

static void add_peers(struct buffer *out, const json_t *summary)
{
    const json_t *peers = value_at(summary, "peers"), *peer;
    long uninspected = 0, uncounted = 0;
    size_t index;
    if (*text_at(summary, "tap"))
        line(out, "  Its frames went to the tap %s. Whom they reached is not logged here.",
             text_at(summary, "tap"));
    else if (json_array_size(peers))
        line(out, "  It contacted:%*s%7s %11s %11s  inspected", 31, "", "flows", "sent",
             "received");
    else
        line(out, "  No connection is logged.");
    json_array_foreach (peers, index, peer) {
        long flows = number_at(peer, "flows"), hidden = number_at(peer, "uninspected");
        uninspected += hidden;
        uncounted += MAX(flows - number_at(peer, "counted"), 0);
        if (index < PEERS_SHOWN)
            line(out, "    %-42s%7ld %11s %11s  %s", text_at(peer, "peer"), flows,
                 size_at(peer, "sent").text, size_at(peer, "received").text,
                 !hidden          ? "yes"
                 : hidden < flows ? "partly"
                                  : "no");
    }
    if (json_array_size(peers) > PEERS_SHOWN)
        line(out, "    and %zu more, in summary.json", json_array_size(peers) - PEERS_SHOWN);
    if (uncounted)
        line(out, "  Flows without a closing record, whose bytes are not counted: %ld", uncounted);
    if (uninspected)
        line(out,
             "  Uninspected flows (%ld) hide what was sent, and to which site or account "
             "behind the name.",
             uninspected);
    if (uninspected)
        line(out, "  Assume that whatever the guest could read has left through them.");
    if (number_at(summary, "inbound_connections"))
        line(out, "  Connections to its published ports, neither inspected nor measured: %ld",
             number_at(summary, "inbound_connections"));
}

void report_add(struct report *report, const json_t *summary)
{
    struct buffer *out = &report->sections;
    json_t *rotation;
    const json_t *secret;
    size_t index;
    buffer_append(out, "\n", 1);
    add_history(out, summary);
    add_readable(out, summary);
    add_peers(out, summary);
    line_of_words(out, "  It was denied: ", value_at(summary, "denied"));
    line_of_words(out, "  Dropped frames and faults: ", value_at(summary, "faults"));
    json_array_foreach (value_at(summary, "secrets"), index, secret)
        line(out, "  Requests to %s:%ld with the secret %s: %ld", text_at(secret, "host"),
             number_at(secret, "port"), text_at(secret, "name"), number_at(secret, "uses"));
    json_array_foreach (value_at(summary, "rotate"), index, rotation) {

        const char *name = text_at(rotation, "name");
        const json_t *known = json_object_get(report->rotate, name);
        if (!known || urgency_of(rotation) < urgency_of(known))
            json_object_set(report->rotate, name, rotation);
    }
}

json_t *report_rotations(const struct report *report)
{
    json_t *list = json_array();
    const char *name;
    const json_t *rotation;
    for (size_t rank = 0; rank < COUNT_OF(reasons); rank++)
        json_object_foreach (report->rotate, name, rotation)
            if (urgency_of(rotation) == rank)
                json_array_append_new(list,
                                      json_pack("{ss ss}", "name", name, "why", reasons[rank].why));
    return list;
}

static void add_audit(struct buffer *out, const json_t *audit)
{
    AUTO_JSON json_t *affected = json_array(), *unknown = json_array();
    const json_t *finding;
    size_t index;
    json_array_foreach (value_at(audit, "findings"), index, finding) {
        const char *status = text_at(finding, "status");
        if (text_equal(status, "affected") || text_equal(status, "unknown"))
            add_format(text_equal(status, "affected") ? affected : unknown, "%s%s",
                       text_at(finding, "cve"),
                       text_equal(text_at(finding, "scope"), "outer-host") ? " (outer host)" : "");
    }
    line(out, "Kernel: %s; flaws that affect it: %zu, unknown: %zu (audit.json)",
         text_at(audit, "host.kernel.description"), json_array_size(affected),
         json_array_size(unknown));
    line_of_words(out, "  affected: ", affected);
}

void report_write(const struct report *report, const json_t *facts, const json_t *audit,
                  struct buffer *out)
{
    AUTO_JSON json_t *rotations = report_rotations(report);
    const json_t *gaps = value_at(facts, "gaps"), *rotation;
    size_t index;
    line(out, "Evidence from %s, taken %s", text_at(facts, "host"), text_at(facts, "time"));
    if (audit)
        add_audit(out, audit);
    line(out, "This host wrote all of it. If the host is compromised, all of it is suspect, and");
    line(out, "every credential that the host held must be rotated, not only those named here.");
    line(out, "%s", "");
    line(out, "Secrets and variables%s", json_array_size(rotations) ? ":" : ": none are logged.");
    json_array_foreach (rotations, index, rotation)
        line(out, "  %-24s %s", text_at(rotation, "name"), reasons[urgency_of(rotation)].advice);
    if (json_array_size(gaps))
        line(out, "Gaps:");
    for (size_t i = 0; i < json_array_size(gaps); i++)
        line(out, "  %s", text_in(gaps, i));
    buffer_append(out, buffer_bytes(&report->sections), report->sections.length);
}
