/* Settings that decide what a guest gains from a flaw, or what it can learn without one. */
#include "audit/exposure/survey.h"

static json_t *add_finding(json_t *found, const char *id)
{
    json_t *finding = json_pack("{ss}", "id", id);
    json_array_append_new(found, finding);
    return finding;
}

static json_t *credential_names(const struct tree *tree, const char *pid)
{
    static const char pattern[] = "(^|_)(SECRET|TOKEN|PASSWORD|PASSWD|CREDENTIALS?|APIKEY|PAT|"
                                  "(API|ACCESS|PRIVATE|SECRET|ACCOUNT)_KEY)(_|$)|^PGPASSWORD$";
    AUTO_BUFFER struct buffer environment = {0};
    json_t *names = json_array();
    tree_read(tree, &environment, "proc/%s/environ", pid);
    char *start = buffer_text(&environment);
    for (char *at = start, *next; at < start + environment.length; at = next) {
        next = at + strlen(at) + 1;
        char *equals = strchr(at, '=');
        if (!equals || !equals[1])
            continue;
        *equals = '\0';
        /* A session token expires by itself. */
        if (text_matches(at, pattern, NULL) && !strstr(at, "SESSION_TOKEN"))
            add_word(names, at);
    }
    explicit_bzero(start, environment.length);
    return names;
}

void add_vm_hardening(const struct tree *tree, const char *pid, const json_t *vm, json_t *found)
{
    AUTO_FREE char *status = tree_text(tree, "proc/%s/status", pid);
    AUTO_JSON json_t *names = credential_names(tree, pid);
    AUTO_BUFFER struct buffer list = {0};
    const char *vmm = text_at(vm, "vmm");
    size_t first = json_array_size(found);
    if (text_matches(field_of(status, "Uid:").text, "^[0-9]+[ \t]+0[ \t]", NULL))
        put_format(add_finding(found, "vmm-root"), "detail",
                   "%s (pid %s) runs as root%s; run it as a user of its own", vmm, pid,
                   text_matches(field_of(status, "CapEff:").text, "^0+$", NULL)
                       ? ", though without capabilities"
                       : "");
    if (text_equal(field_of(status, "Seccomp:").text, "0"))
        put_format(add_finding(found, "no-seccomp"), "detail",
                   "%s (pid %s) has no seccomp filter; turn its sandbox on", vmm, pid);
    if (json_array_size(names)) {
        json_t *finding = add_finding(found, "credentials");
        json_object_set(finding, "names", names);
        put_format(finding, "detail",
                   "%s (pid %s) has %s in its environment; start it without, and rotate them", vmm,
                   pid, join_words(names, ", ", &list));
    }
    for (size_t i = first; i < json_array_size(found); i++)
        json_object_set(json_array_get(found, i), "pid", value_at(vm, "pid"));
}

static const char *nested_virtualisation(const struct tree *tree)
{
    AUTO_FREE char *intel = tree_text(tree, "sys/module/kvm_intel/parameters/nested");
    AUTO_FREE char *amd = tree_text(tree, "sys/module/kvm_amd/parameters/nested");
    const char *setting = intel ? intel : amd;
    return !setting ? "unknown" : *setting == 'Y' || *setting == '1' ? "yes" : "no";
}

void add_host_hardening(const struct tree *tree, json_t *found)
{
    if (tree_number(tree, "sys/kernel/mm/ksm/run") == 1)
        put_text(add_finding(found, "ksm"), "detail",
                 "KSM merges guests' pages, which lets one learn another's contents; "
                 "write 2 to /sys/kernel/mm/ksm/run");
    if (tree_number(tree, "sys/devices/system/cpu/smt/active") == 1)
        put_text(add_finding(found, "smt"), "detail",
                 "SMT lets guests share a core; boot with nosmt, or use core scheduling");
    if (text_equal(nested_virtualisation(tree), "yes"))
        put_text(add_finding(found, "nested"), "detail",
                 "nested virtualisation opens much more of KVM to guests; load it with nested=0");
}
