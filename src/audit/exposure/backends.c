/* The programs at the other ends of a VMM's sockets: a gate, or one that may use a tap. */
#include "audit/exposure/tracing.h"

static long parent_of(const struct tree *tree, const char *pid)
{
    AUTO_FREE char *status = tree_text(tree, "proc/%s/status", pid);
    return strtol(field_of(status, "PPid:").text, NULL, 10);
}

static bool is_gate(const json_t *process)
{
    return text_equal(text_at(process, "name"), "bulkhead-gate");
}

/* A supervisor that holds secrets closes all of itself to its own user but its command line. */
static const char *supervisor_line(const struct tree *tree, const char *gate, struct buffer *line)
{
    tree_read(tree, line, "proc/%ld/cmdline", parent_of(tree, gate));
    char *text = buffer_text(line);
    for (size_t i = 0; i < line->length; i++)
        if (!text[i])
            text[i] = ' ';
    return text;
}

static bool may_have_tap_uplink(const struct tree *tree, const char *gate)
{
    AUTO_BUFFER struct buffer line = {0};
    const char *text = supervisor_line(tree, gate, &line);
    return !*text || text_matches(text, " --uplink[ =]tap:", NULL);
}

/* One supervisor started both, or the VMM was given the path at which the gate listens. */
static bool belong_together(const struct tracing *tracing, const char *gate)
{
    const struct tree *tree = tracing->survey->tree;
    AUTO_BUFFER struct buffer line = {0}, arguments = {0};
    struct match listen;
    char item[sizeof listen.group[1] + 2];
    if (!text_matches(supervisor_line(tree, gate, &line), " --listen[ =][a-z-]+:(/[^ ]*)", &listen))
        return parent_of(tree, gate) > 1 && parent_of(tree, gate) == parent_of(tree, tracing->pid);
    text_format(item, sizeof item, "=%s,", listen.group[1]);
    join_words(tracing->arguments, ",", &arguments);
    buffer_append(&arguments, ",", 1);
    return strstr(buffer_text(&arguments), item) != NULL;
}

/* The pids at the other ends of the VMM's Unix sockets. */
static json_t *find_peers(const struct tracing *tracing)
{
    struct survey *survey = tracing->survey;
    const json_t *sockets = value_at(tracing->process, "sockets"), *process;
    const char *pid;
    json_t *peers = json_array();
    own_space(survey);
    space_of_process(survey, tracing->pid);
    for (size_t i = 0; i < json_array_size(sockets); i++) {
        const char *holder =
            text_at(survey->holders, text_at(survey->unix_peers, text_in(sockets, i)));
        if (*holder && !text_equal(holder, tracing->pid))
            add_word(peers, holder);
    }
    json_object_foreach (survey->processes, pid, process) {
        bool matchable = json_object_size(survey->unix_peers) && flag_at(process, "readable");
        if (is_gate(process) && !matchable && belong_together(tracing, pid))
            add_word(peers, pid);
    }
    return peers;
}

static void trace_gate(const struct tracing *tracing, const char *pid, const json_t *gate)
{
    json_t *steps = new_path(tracing);
    const json_t *tap = json_array_get(value_at(gate, "taps"), 0);
    if (mentions(tracing, "vhost[-_]user"))
        add_step(steps, "vhost-user", "vhost-user");
    add_step(steps, "gate", "Bulkhead's gate (pid %s)", pid);
    if (tap) {
        trace_tap(tracing, pid, tap, steps, true);
    } else if (!flag_at(gate, "readable") && may_have_tap_uplink(tracing->survey->tree, pid)) {
        add_step(steps, "unknown", "an uplink that cannot be seen");
        reaches(tracing, "tap", false);
    } else {
        add_step(steps, "sockets", "host sockets (payload only)");
    }
    json_object_set_new(tracing->vm, "gated", json_true());
}

/* The network devices whose other end is a program, as the command line has them. */
static size_t count_served_devices(const struct tracing *tracing)
{
    size_t count = 0;
    for (size_t i = 1; i < json_array_size(tracing->arguments); i++) {
        const char *option = text_in(tracing->arguments, i - 1);
        const char *value = text_in(tracing->arguments, i);
        if (text_equal(option, "-netdev") || text_equal(option, "-nic") ||
            text_equal(option, "-net"))
            count += text_matches(
                value, "(^|type=|\"type\": ?\")(vhost-user|stream|socket|dgram|vde|af-xdp)", NULL);
        else if (text_starts_with(value, "--vhost-user-net") || strstr(value, "vhost_user=") ||
                 text_equal(option, "--vhost-user"))
            count +=
                text_matches(value, "^--vhost-user-net|^(type=)?net,|vhost_user=(true|on)", NULL);
    }
    return count;
}

void trace_backends(const struct tracing *tracing)
{
    AUTO_JSON json_t *peers = find_peers(tracing);
    size_t served = count_served_devices(tracing), found = 0;
    const char *link = mentions(tracing, "vhost[-_]user") ? "vhost-user" : "a socket";
    for (size_t i = 0; i < json_array_size(peers); i++) {
        const char *pid = text_in(peers, i);
        const json_t *peer = json_object_get(tracing->survey->processes, pid);
        if (is_gate(peer)) {
            trace_gate(tracing, pid, peer);
            found++;
        } else if (served && value_at(peer, "taps")) {
            json_t *steps = new_path(tracing);
            add_step(steps, "vhost-user", "%s to %s (pid %s)", link, text_at(peer, "name"), pid);
            trace_tap(tracing, pid, json_array_get(value_at(peer, "taps"), 0), steps, false);
            found++;
        }
    }
    if (found < served) {
        add_step(new_path(tracing), "unknown", "%s to another program, which may use a tap", link);
        reaches(tracing, "tap", false);
        reaches(tracing, "offload", false);
    }
    bool by_default = text_equal(text_at(tracing->vm, "vmm"), "QEMU") &&
                      !mentions(tracing, " --?(nodefaults|netdev|nic|net|readconfig)( |$)") &&
                      !json_array_size(value_at(tracing->vm, "paths"));
    if (by_default || mentions(tracing, "(-netdev |-nic |-net |\"type\":\")user"))
        add_step(new_path(tracing), "sockets", "user-mode network to host sockets (payload only)");
}
