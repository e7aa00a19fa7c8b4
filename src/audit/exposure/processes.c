/* Every process, and those of its descriptors that a guest's traffic could cross. */
#include <ctype.h>

#include "audit/exposure/survey.h"

static const char *vmm_kind(const char *program)
{
    static const char *const kinds[][2] = {{"qemu-system", "QEMU"},
                                           {"qemu-kvm", "QEMU"},
                                           {"firecracker", "Firecracker"},
                                           {"cloud-hyperviso", "Cloud Hypervisor"},
                                           {"crosvm", "crosvm"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_starts_with(program, kinds[i][0]))
            return kinds[i][1];
    return text_equal(program, "kvm") ? "QEMU" : "";
}

static void add_tap(const struct tree *tree, const char *pid, const char *fd, const char *target,
                    json_t *process)
{
    json_t *tap = json_pack("{sI}", "fd", (json_int_t)strtol(fd, NULL, 10));
    if (text_starts_with(path_last(target), "tap")) {
        json_object_set_new(tap, "macvtap", json_integer(strtol(path_last(target) + 3, NULL, 10)));
    } else {
        AUTO_FREE char *info = tree_text(tree, "proc/%s/fdinfo/%s", pid, fd);
        put_text(tap, "name", field_of(info, "iff:").text);
    }
    json_array_append_new(list_at(process, "taps"), tap);
}

static void read_descriptor(struct survey *survey, const char *pid, const char *fd,
                            const char *target, json_t *process)
{
    char inode[24];
    if (text_starts_with(target, "socket:[")) {
        text_format(inode, sizeof inode, "%lu", strtoul(target + strlen("socket:["), NULL, 10));
        add_format(list_at(process, "sockets"), "%s", inode);
        /* A gate's socket may be open in its supervisor too, but the gate is who reads it. */
        if (!json_object_get(survey->holders, inode) ||
            text_equal(text_at(process, "name"), "bulkhead-gate"))
            put_text(survey->holders, inode, pid);
        return;
    }
    /* A jailer makes its own device nodes, under its own root. */
    const char *device = strstr(target, "/dev/");
    if (text_equal(target, "anon_inode:kvm-vm"))
        add_word(list_at(process, "devices"), "kvm");
    else if (device && text_starts_with(device, "/dev/vhost-"))
        add_word(list_at(process, "devices"), device + strlen("/dev/"));
    else if (device &&
             (text_starts_with(device, "/dev/net/tun") ||
              (text_starts_with(device, "/dev/tap") && isdigit((unsigned char)device[8]))))
        add_tap(survey->tree, pid, fd, device, process);
}

static void read_process(struct survey *survey, const char *pid)
{
    const struct tree *tree = survey->tree;
    char target[PATH_MAX];
    AUTO_STRINGS struct strings fds = {0};
    AUTO_FREE char *name = tree_text(tree, "proc/%s/comm", pid);
    AUTO_FREE char *program = tree_text(tree, "proc/%s/cmdline", pid);
    /* Kernel threads and zombies have an empty command line. */
    if ((!name && !program) || (program && !*program))
        return;
    json_t *process = json_object();
    put_text(process, "name", name ? name : path_last(program));
    bool readable = tree_list(tree, &fds, "proc/%s/fd", pid), any_link = !fds.count;
    for (size_t i = 0; i < fds.count; i++)
        if (tree_link(tree, target, "proc/%s/fd/%s", pid, fds.items[i])) {
            any_link = true;
            read_descriptor(survey, pid, fds.items[i], target, process);
        }
    json_object_set_new(process, "readable", json_boolean(readable && any_link));
    if (has_word(value_at(process, "devices"), "kvm"))
        put_text(process, "vmm", text_at(process, "name"));
    put_text(process, "vmm", vmm_kind(text_at(process, "name")));
    put_text(process, "vmm", vmm_kind(program ? path_last(program) : ""));
    json_object_set_new(survey->processes, pid, process);
}

void survey_processes(struct survey *survey)
{
    AUTO_STRINGS struct strings names = {0};
    tree_list(survey->tree, &names, "proc");
    for (size_t i = 0; i < names.count; i++)
        if (strspn(names.items[i], "0123456789") == strlen(names.items[i]))
            read_process(survey, names.items[i]);
    /* hidepid hides process 1 along with the others. */
    survey->sees_all_processes = json_object_get(survey->processes, "1") != NULL;
}
