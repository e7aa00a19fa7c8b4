/* One VM: the host's interfaces that its guest reaches, and by which paths. */
#include "audit/exposure/survey.h"

struct tracing {
    struct survey *survey;
    const char *pid;
    const json_t *process;
    json_t *vm;
    json_t *arguments; /* only searched: they can hold secrets */
};

static void reaches(const struct tracing *tracing, const char *interface, bool surely)
{
    add_word(list_at(tracing->vm, surely ? "interfaces" : "possible_interfaces"), interface);
}

static json_t *new_path(const struct tracing *tracing)
{
    json_t *steps = json_array();
    json_array_append_new(list_at(tracing->vm, "paths"), steps);
    return steps;
}

static bool mentions(const struct tracing *tracing, const char *pattern)
{
    AUTO_BUFFER struct buffer line = {0};
    return text_matches(join_words(tracing->arguments, " ", &line), pattern, NULL);
}

/* Behind a gate the tap still gets the guest's frames, but not its offload metadata. */
static void trace_tap(const struct tracing *tracing, const char *pid, const json_t *tap,
                      json_t *steps, bool behind_gate)
{
    struct survey *survey = tracing->survey;
    bool macvtap = value_at(tap, "macvtap") != NULL;
    const json_t *space = space_of_tap(survey, pid, number_at(tap, "fd"));
    if (macvtap && !link_by_index(space, number_at(tap, "macvtap")))
        space = own_space(survey);
    const json_t *link = macvtap ? link_by_index(space, number_at(tap, "macvtap"))
                                 : link_by_name(space, text_at(tap, "name"));
    const json_t *header = value_at(link, "offload_header");
    /* A macvtap has the header unless its user turns it off, which no VMM here does. */
    bool offload = macvtap || json_is_true(header), known = macvtap || header;
    reaches(tracing, macvtap ? "macvtap" : "tap", !behind_gate);
    if (!behind_gate && (offload || !known))
        reaches(tracing, "offload", known);
    if (space && !flag_at(space, "own"))
        add_step(steps, "namespace", "namespace %s", text_at(space, "name"));
    add_step(steps, macvtap ? "macvtap" : "tap", "%s %s (%s)", macvtap ? "macvtap" : "tap",
             text_at(link ? link : tap, "name"),
             behind_gate ? "checked frames only"
             : !known    ? "offload header unknown"
             : offload   ? "offload header"
                         : "no offload header");
    if (link) {
        follow_link(survey, space, link, steps);
        return;
    }
    add_step(steps, "unknown", "a namespace that cannot be seen");
    add_word(survey->limits, survey->tree->live ? "root would add other network namespaces"
                                                : "the tree lacks some links of sys/class/net");
}

static bool is_repeated_queue(const json_t *taps, size_t index)
{
    const json_t *tap = json_array_get(taps, index);
    for (size_t i = 0; i < index; i++)
        if (text_equal(text_at(json_array_get(taps, i), "name"), text_at(tap, "name")) &&
            number_at(json_array_get(taps, i), "macvtap") == number_at(tap, "macvtap"))
            return true;
    return false;
}

static void trace_devices(const struct tracing *tracing)
{
    const json_t *taps = value_at(tracing->process, "taps");
    const json_t *devices = value_at(tracing->process, "devices");
    for (size_t i = 0; i < json_array_size(taps); i++) {
        if (is_repeated_queue(taps, i))
            continue;
        json_t *steps = new_path(tracing);
        if (has_word(devices, "vhost-net"))
            add_step(steps, "vhost-net", "vhost-net");
        trace_tap(tracing, tracing->pid, json_array_get(taps, i), steps, false);
    }
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const char *device = text_in(devices, i);
        bool shown = text_equal(device, "kvm") || text_equal(device, "vhost-net");
        bool other = !shown && !text_equal(device, "vhost-vsock");
        reaches(tracing, other ? "vhost-device" : device, true);
        if (!shown)
            add_step(new_path(tracing), other ? "vhost-device" : device, "%s", device);
    }
    AUTO_FREE char *raw = tree_text(tracing->survey->tree, "proc/%s/net/packet", tracing->pid);
    const json_t *sockets = value_at(tracing->process, "sockets");
    for (size_t i = 0; raw && strchr(raw, '\n') && i < json_array_size(sockets); i++) {
        char pattern[48];
        text_format(pattern, sizeof pattern, " %s *(\n|$)", text_in(sockets, i));
        if (text_matches(raw, pattern, NULL)) {
            add_step(new_path(tracing), "unknown", "packet socket");
            reaches(tracing, "offload", false);
        }
    }
}

static long parent_of(const struct tree *tree, const char *pid)
{
    AUTO_FREE char *status = tree_text(tree, "proc/%s/status", pid);
    return strtol(field_of(status, "PPid:").text, NULL, 10);
}

static bool is_gate(const json_t *process)
{
    return text_equal(text_at(process, "name"), "bulkhead-gate");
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
    /* Where sockets cannot be matched, a gate started by the same supervisor is the peer. */
    json_object_foreach (survey->processes, pid, process)
        if (is_gate(process) &&
            (!json_object_size(survey->unix_peers) || !flag_at(process, "readable")) &&
            parent_of(survey->tree, pid) > 1 &&
            parent_of(survey->tree, pid) == parent_of(survey->tree, tracing->pid))
            add_word(peers, pid);
    return peers;
}

/* A supervisor that holds secrets closes all of itself to its own user but its command line. */
static bool may_have_tap_uplink(const struct tree *tree, const char *gate_pid)
{
    AUTO_BUFFER struct buffer line = {0};
    return !tree_read(tree, &line, "proc/%ld/cmdline", parent_of(tree, gate_pid)) ||
           memmem(buffer_text(&line), line.length, "--uplink", strlen("--uplink"));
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

static void trace_backends(const struct tracing *tracing)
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

static void read_arguments(const struct tracing *tracing)
{
    AUTO_BUFFER struct buffer line = {0};
    struct match name;
    tree_read(tracing->survey->tree, &line, "proc/%s/cmdline", tracing->pid);
    const char *start = buffer_text(&line), *previous = "";
    for (const char *at = start; at < start + line.length; previous = at, at += strlen(at) + 1) {
        add_format(tracing->arguments, "%s", at);
        if ((text_equal(previous, "-name") || text_equal(previous, "--id")) &&
            text_matches(at, "^(guest=)?([^,]*)", &name))
            put_text(tracing->vm, "name", name.group[2]);
    }
}

static void summarise(const struct tracing *tracing)
{
    static const char *const networked[] = {"tap", "macvtap", "offload", "vhost-net",
                                            "vhost-vsock"};
    json_t *vm = tracing->vm;
    const char *answer = flag_at(vm, "complete") ? "no" : "unknown";
    for (size_t i = 0; i < COUNT_OF(networked); i++)
        if (has_word(value_at(vm, "possible_interfaces"), networked[i]))
            answer = "unknown";
    for (size_t i = 0; i < COUNT_OF(networked); i++)
        if (has_word(value_at(vm, "interfaces"), networked[i]))
            answer = "yes";
    put_text(vm, "reaches_host_stack", answer);
    AUTO_JSON json_t *lines = json_array();
    AUTO_BUFFER struct buffer all = {0};
    size_t index;
    const json_t *steps;
    json_array_foreach (value_at(vm, "paths"), index, steps) {
        AUTO_JSON json_t *texts = json_array();
        AUTO_BUFFER struct buffer line = {0};
        for (size_t i = 0; i < json_array_size(steps); i++)
            json_array_append(texts, value_at(json_array_get(steps, i), "text"));
        add_format(lines, "guest -> %s", join_words(texts, " -> ", &line));
    }
    put_format(vm, "path", "%s%s",
               json_array_size(lines) ? join_words(lines, "; ", &all) : "no network device",
               text_equal(answer, "no") ? "; its packets do not reach the host's stack" : "");
}

json_t *describe_vm(struct survey *survey, const char *pid)
{
    const json_t *process = json_object_get(survey->processes, pid);
    if (!*text_at(process, "vmm"))
        return NULL;
    AUTO_JSON json_t *arguments = json_array();
    bool readable = flag_at(process, "readable");
    json_t *vm = json_pack("{sI ss sb s[] s[] s[]}", "pid", (json_int_t)strtol(pid, NULL, 10),
                           "vmm", text_at(process, "vmm"), "complete", readable, "interfaces",
                           "possible_interfaces", "paths");
    const struct tracing tracing = {survey, pid, process, vm, arguments};
    read_arguments(&tracing);
    if (readable) {
        trace_devices(&tracing);
        trace_backends(&tracing);
    } else {
        add_step(new_path(&tracing), "unknown", "descriptors that cannot be read%s",
                 mentions(&tracing, "(dev |nic |net |\"type\":\")(tap|bridge)")
                     ? " (its command line names a tap)"
                     : "");
        add_word(survey->limits,
                 "root would add the descriptors and environment of other users' VMMs");
    }
    summarise(&tracing);
    return vm;
}
