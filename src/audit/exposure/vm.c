/* One VM: the host's interfaces that its guest reaches, and by which paths. */
#include "audit/exposure/tracing.h"

void reaches(const struct tracing *tracing, const char *interface, bool surely)
{
    add_word(list_at(tracing->vm, surely ? "interfaces" : "possible_interfaces"), interface);
}

json_t *new_path(const struct tracing *tracing)
{
    json_t *steps = json_array();
    json_array_append_new(list_at(tracing->vm, "paths"), steps);
    return steps;
}

bool mentions(const struct tracing *tracing, const char *pattern)
{
    AUTO_BUFFER struct buffer line = {0};
    return text_matches(join_words(tracing->arguments, " ", &line), pattern, NULL);
}

void trace_tap(const struct tracing *tracing, const char *pid, const json_t *tap, json_t *steps,
               bool behind_gate)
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
