#include "audit/exposure/exposure.h"

#include <unistd.h>

#include "audit/exposure/survey.h"

static void add_route(json_t *routes, const char *name, const char *open, const char *detail)
{
    json_object_set_new(routes, name, json_pack("{ss ss}", "open", open, "detail", detail));
}

static void read_user_namespaces(const struct tree *tree, json_t *routes)
{
    const char *name = "user-namespaces";
    long most = tree_number(tree, "proc/sys/user/max_user_namespaces");
    long debians = tree_number(tree, "proc/sys/kernel/unprivileged_userns_clone");
    if (most == 0 || debians == 0 || tree_number(tree, "proc/sys/user/max_net_namespaces") == 0)
        add_route(routes, name, "no", "unprivileged network namespaces are turned off");
    else if (tree_number(tree, "proc/sys/kernel/apparmor_restrict_unprivileged_userns") == 1)
        add_route(routes, name, "unknown", "AppArmor leaves user namespaces to some programs");
    else if (most > 0 || debians > 0)
        add_route(routes, name, "yes",
                  "any user can make a user namespace, with taps and packet sockets in it");
    else
        add_route(routes, name, "unknown", "the settings for user namespaces cannot be read");
}

static void read_device(const struct tree *tree, json_t *routes, const char *name,
                        bool sees_devices)
{
    mode_t mode = tree_mode(tree, "dev/%s", name);
    char detail[96];
    text_format(detail, sizeof detail, "/dev/%s %s", name,
                !mode            ? "is not there"
                : mode & S_IWOTH ? "is open to every user"
                : mode & S_IWGRP ? "is open to its group"
                                 : "is open only to its owner");
    add_route(routes, name,
              mode & S_IWOTH                    ? "yes"
              : mode & S_IWGRP || !sees_devices ? "unknown"
                                                : "no",
              detail);
}

static json_t *local_routes(const struct tree *tree, bool in_container)
{
    static const char *const devices[] = {"kvm", "vhost-net", "vhost-vsock"};
    json_t *routes = json_object();
    read_user_namespaces(tree, routes);
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        read_device(tree, routes, devices[i],
                    !in_container &&
                        (tree_mode(tree, "dev/null") || tree_mode(tree, "dev/%s", devices[i])));
    return routes;
}

json_t *exposure_read(const struct tree *tree, bool in_container)
{
    AUTO_JSON json_t *state = json_pack("[{}{}{}{}]");
    json_t *vms = json_array(), *hardening = json_array();
    struct survey survey = {tree,
                            json_array_get(state, 0),
                            json_array_get(state, 1),
                            json_array_get(state, 2),
                            json_array_get(state, 3),
                            json_array(),
                            false};
    const char *pid;
    const json_t *process;
    survey_processes(&survey);
    json_object_foreach (survey.processes, pid, process) {
        json_t *vm = describe_vm(&survey, pid);
        if (vm)
            add_vm_hardening(tree, pid, vm, hardening);
        json_array_append_new(vms, vm);
        if (!flag_at(process, "readable") && tree->live)
            add_word(survey.limits,
                     geteuid() ? "root would add other users' VMMs that go by another name"
                               : "some processes' descriptors are closed even to this root");
    }
    add_host_hardening(tree, hardening);
    if (in_container)
        add_word(survey.limits, "a container does not see its host's VMs; audit the host itself");
    else if (!survey.sees_all_processes)
        add_word(survey.limits, tree->live
                                    ? "root would add the processes that hidepid hides"
                                    : "the tree lacks proc/1, so VMs may be missing from it");
    return json_pack("{so sb so so so}", "vms", vms, "complete",
                     survey.sees_all_processes && !in_container, "local_routes",
                     local_routes(tree, in_container), "hardening", hardening, "limits",
                     survey.limits);
}

static const char *shared_word(const json_t *these, const json_t *those)
{
    for (size_t i = 0; i < json_array_size(these); i++)
        if (has_word(those, text_in(these, i)))
            return text_in(these, i);
    return NULL;
}

static const char *guest_reach(const json_t *exposure, const json_t *flaw, json_t *evidence)
{
    const json_t *interfaces = value_at(flaw, "interfaces"), *vm;
    bool unsure = !flag_at(exposure, "complete");
    size_t index;
    json_array_foreach (value_at(exposure, "vms"), index, vm) {
        const char *way = shared_word(interfaces, value_at(vm, "interfaces"));
        if (way) {
            put_format(evidence, "guest_path", "%s (pid %ld) reaches %s: %s", text_at(vm, "vmm"),
                       number_at(vm, "pid"), way, text_at(vm, "path"));
            return "yes";
        }
        unsure |= !flag_at(vm, "complete") ||
                  shared_word(interfaces, value_at(vm, "possible_interfaces"));
    }
    bool any = json_array_size(value_at(exposure, "vms"));
    if (!unsure && any && (!json_array_size(interfaces) || flag_at(flaw, "interfaces_derived"))) {
        put_text(evidence, "guest_path", "nobody has mapped all the ways into this flaw");
        return "unknown";
    }
    put_text(evidence, "guest_path",
             unsure ? "not every VM, or not all of its path, can be seen"
             : any  ? "no running VM uses an interface that leads to it"
                    : "no VM is running now");
    return unsure ? "unknown" : "no";
}

static const char *local_reach(const json_t *exposure, const json_t *flaw, json_t *evidence)
{
    const json_t *interfaces = value_at(flaw, "interfaces");
    bool unsure = !json_array_size(interfaces) || flag_at(flaw, "interfaces_derived");
    for (size_t i = 0; i < json_array_size(interfaces); i++) {
        const char *name = text_in(interfaces, i);
        bool is_device = text_equal(name, "kvm") || text_starts_with(name, "vhost-");
        const json_t *route = json_object_get(value_at(exposure, "local_routes"),
                                              is_device ? name : "user-namespaces");
        put_text(evidence, "local_path", text_at(route, "detail"));
        if (text_equal(text_at(route, "open"), "yes"))
            return "yes";
        unsure |= !text_equal(text_at(route, "open"), "no");
    }
    return unsure ? "unknown" : "no";
}

void exposure_judge(const json_t *exposure, const json_t *flaw, json_t *finding)
{
    json_t *evidence = value_at(finding, "evidence");
    const char *guest = guest_reach(exposure, flaw, evidence);
    const char *local = local_reach(exposure, flaw, evidence);
    json_object_set_new(finding, "reachable", json_pack("{ss ss}", "guest", guest, "local", local));
}
