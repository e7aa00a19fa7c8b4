#include <errno.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "audit/audit.h"
#include "base/json.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/doctor_trial.h"
#include "image/debian/signature.h"
#include "image/pull.h"
#include "image/root.h"
#include "jail/launch.h"
#include "jail/layers.h"
#include "network/inspection/trust.h"
#include "qemu_shim/shim.h"
#include "supervisor/start_event.h"
#include "vmm/scratch.h"
#include "vmm/template_failures.h"
#include "vmm/vmm.h"
#include "workspace/git.h"

/* Without something "missing" no sandbox starts; with something "limited" one does. */
#define OK "ok"
#define LIMITED "limited"
#define MISSING "missing"

static void add_check(json_t *checks, const char *name, const char *status, const char *detail)
{
    json_array_append_new(checks, json_pack("{ss ss so}", "name", name, "status", status, "detail",
                                            json_text(detail)));
}

static void check_qemu(json_t *checks)
{
    char path[PATH_MAX];
    struct error why;
    enum board board;
    bool found = qemu_find(path, &why);
    add_check(checks, "qemu-system-x86_64", found ? OK : MISSING, found ? path : why.text);
    if (!found)
        return;
    if (!qemu_board(&board, &why))
        add_check(checks, "qemu: machine", MISSING, why.text);
    else if (board == BOARD_Q35)
        add_check(checks, "qemu: machine", LIMITED,
                  "q35, since this QEMU has no microvm; guests see more emulated devices");
    else
        add_check(checks, "qemu: machine", OK, "microvm");
}

static void check_programs(json_t *checks)
{
    static const struct {
        const struct tool *tool;
        const char *without;
    } tools[] = {{&tool_mke2fs, MISSING},
                 {&tool_mksquashfs, MISSING},
                 {&tool_sqfstar, LIMITED},
                 {&tool_skopeo, LIMITED},
                 {&tool_git, LIMITED}};
    static const char *const own[][2] = {{"bulkhead-gate", MISSING},
                                         {"bulkhead-init", MISSING},
                                         {"bulkhead-unpacker", MISSING},
                                         {"bulkhead-inspector", LIMITED},
                                         {"bulkhead-courier", LIMITED},
                                         {"bulkhead-advisories", LIMITED},
                                         {"bulkhead-fleet", LIMITED},
                                         {"bulkhead-download", LIMITED},
                                         {SHIM_FILE, LIMITED}};
    char path[PATH_MAX];
    struct error why;
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        bool found = tool_find(tools[i].tool, path, &why);
        add_check(checks, tools[i].tool->name, found ? OK : tools[i].without,
                  found ? path : why.text);
    }
    bool found = root_find_busybox(path, &why);
    add_check(checks, "busybox", found ? OK : MISSING, found ? path : why.text);
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        found = own_program(own[i][0], path, &why);
        add_check(checks, own[i][0], found ? OK : own[i][1], found ? path : why.text);
    }
}

static void check_guest_kernel(json_t *checks)
{
    char path[PATH_MAX];
    struct error line;
    struct kernel kernel;
    bool is_at_hand = kernel_at_hand(&kernel);
    bool can_fetch = tool_find(&tool_gpgv, path, &line) && tool_find(&tool_depmod, path, &line) &&
                     own_program("bulkhead-download", path, &line);
    if (is_at_hand && !kernel.module_disk[0])
        error_set(&line, "%s, without the modules for containers; run `bulkhead kernel update`",
                  kernel.version);
    else if (is_at_hand && can_fetch)
        error_set(&line, "%s, in %s", kernel.version, kernel.image);
    else if (can_fetch)
        error_set(&line, "none yet; `bulkhead kernel update` or the first run fetches it from "
                         "Debian's archive");
    else
        error_prefix(&line, "%s", is_at_hand ? "it cannot be updated" : "none can be fetched");
    const char *status = is_at_hand || can_fetch ? LIMITED : MISSING;
    if (is_at_hand && can_fetch && kernel.module_disk[0])
        status = OK;
    add_check(checks, "guest kernel", status, line.text);
}

static void check_machine(json_t *checks)
{
    char path[PATH_MAX];
    struct error why;
    struct statvfs space;
    if (home_directory(HOME_CACHE, "", path, &why) && statvfs(path, &space) == 0) {
        uint64_t free_space = (uint64_t)space.f_bavail * space.f_frsize;
        error_set(&why, "%s, %s free", path, format_size(free_space).text);
        add_check(checks, "cache", free_space < GIB ? LIMITED : OK, why.text);
    } else {
        add_check(checks, "cache", MISSING, why.text);
    }
    check_guest_kernel(checks);
    bool kvm = kvm_usable(&why);
    if (!kvm)
        error_set(&why, "guests are emulated, which is no security boundary: %s", why.text);
    add_check(checks, "kvm", kvm ? OK : LIMITED, kvm ? "usable" : why.text);
    if (!kvm && access("/dev/kvm", R_OK | W_OK) < 0 && errno == EACCES)
        add_check(checks, "kvm: on a CI runner", LIMITED,
                  "where you cannot log in again, open /dev/kvm to every user: echo "
                  "'KERNEL==\"kvm\", MODE=\"0666\"' | sudo tee /etc/udev/rules.d/99-kvm.rules && "
                  "sudo udevadm control --reload && sudo udevadm trigger --settle /dev/kvm");
}

static void check_trust(json_t *checks)
{
    struct error why;
    const char *bundle = host_ca_bundle(&why);
    if (!bundle)
        error_prefix(&why, "secrets and rules for paths cannot verify public hosts");
    add_check(checks, "ca bundle", bundle ? OK : LIMITED, bundle ? bundle : why.text);
}

static void check_jails(json_t *checks)
{
    struct error why, unused;
    struct jail_layers layers = jail_layers_found(&why);
    const char *without = jail_feasible(&jail_vmm, layers, &unused) ? LIMITED : MISSING;
    bool seccomp = seccomp_available();
    add_check(checks, "jail: seccomp", seccomp ? OK : MISSING,
              seccomp ? "on" : "off; the kernel needs CONFIG_SECCOMP_FILTER");
    if (!layers.namespaces)
        error_set(&why,
                  "off (%s); allow unprivileged user namespaces: see the sysctls "
                  "user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns, "
                  "or the container's seccomp profile",
                  why.text);
    add_check(checks, "jail: namespaces", layers.namespaces ? OK : without,
              layers.namespaces ? "on" : why.text);
    error_set(&why, "on, ABI %d", layers.landlock_abi);
    add_check(checks, "jail: landlock", layers.landlock_abi ? OK : without,
              layers.landlock_abi ? why.text : "off; it needs Linux 5.13, and landlock in lsm=");
}

static void check_kernels(json_t *checks)
{
    struct kernel guest;
    struct error line;
    bool clear = audit_in_brief(NULL, &line);
    add_check(checks, "audit: host kernel", clear ? OK : LIMITED, line.text);
    if (!kernel_at_hand(&guest))
        return;
    clear = audit_in_brief(guest.image, &line);
    add_check(checks, "audit: guest kernel", clear ? OK : LIMITED, line.text);
}

static void check_templates(json_t *checks)
{
    struct error why;
    bool have_failed = templates_given_up(&why);
    if (have_failed)
        error_set(&why, "given up for a day, so sandboxes boot: %s; `doctor --run` tries again",
                  why.text);
    add_check(checks, "templates", have_failed ? LIMITED : OK,
              have_failed ? why.text : "none has been given up");
}

/* The first run may boot, and the next may find that its template is damaged. */
static void check_by_running(json_t *checks)
{
    enum {
        RUNS_MAX = 3
    };
    struct error why;
    templates_try_again();
    notify("starting a sandbox; the first time, its kernel is fetched");
    for (int runs = 1;; runs++) {
        AUTO_JSON json_t *result = doctor_trial(&why);
        if (!result) {
            add_check(checks, "sandbox", MISSING, why.text);
            return;
        }
        bool restored = flag_at(result, "restored");
        if (!restored && runs < RUNS_MAX && !templates_given_up(&why))
            continue;
        error_set(&why, "ran a job; it %s in %ld ms",
                  restored ? "started from a template" : "booted",
                  number_at(result, "timings.start_ms"));
        add_check(checks, "sandbox", restored ? OK : LIMITED, why.text);
        return;
    }
}

struct settings {
    bool as_json, runs;
};

static int doctor(const struct command *command, char **operands)
{
    struct settings settings = {0};
    bool ready = true;
    struct error error;
    if (!options_parse(command, operands, &settings, &error) ||
        !operands_expect(command, operands, 0, &error))
        return command_failed(&error, EXIT_OWN_FAILURE);
    AUTO_JSON json_t *checks = json_array(), *trial = json_array();
    /* First, so that the other checks see the kernel that it fetches. */
    if (settings.runs)
        check_by_running(trial);
    check_qemu(checks);
    check_programs(checks);
    check_machine(checks);
    check_trust(checks);
    check_jails(checks);
    check_templates(checks);
    check_kernels(checks);
    json_array_extend(checks, trial);
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const char *name, *status, *detail;
        INVARIANT(json_unpack(json_array_get(checks, i), "{ss ss ss}", "name", &name, "status",
                              &status, "detail", &detail) == 0);
        ready &= !text_equal(status, MISSING);
        if (!settings.as_json)
            print_line("%-8s %-19s %s", status, name, detail);
    }
    AUTO_JSON json_t *report = json_pack("{si sb so sO}", "schema", JSON_SCHEMA, "ready", ready,
                                         "jail", jail_layers_json(), "checks", checks);
    if (settings.as_json)
        json_print(report);
    else if (!ready)
        puts("\nNo sandbox can run until nothing is missing.");
    else
        puts(settings.runs
                 ? "\nSandboxes can run here."
                 : "\nNothing is missing. `bulkhead doctor --run` starts a sandbox to be sure.");
    return !ready;
}

const struct command command_doctor = {
    .name = "doctor",
    .operands = "",
    .summary = "Say what is missing, how to get it, and which jail layers are on",
    .example = "bulkhead doctor --run",
    .options =
        (const struct option_spec[]){
            {"run", 0, NULL, set_flag, offsetof(struct settings, runs),
             "also run a job in a real sandbox"},
            {"json", 0, NULL, set_flag, offsetof(struct settings, as_json), "print JSON"},
            {0}},
    .main = doctor,
};
