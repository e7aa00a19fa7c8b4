#include "operations/run_options.h"

#include "operations/access_options.h"
#include "operations/specification.h"

#define AT(member) offsetof(struct specification, member)
#define JOB(member) AT(plan.session.job.member)
#define MACHINE(member) AT(plan.machine.member)
#define ACCESS(member) AT(plan.access.member)

enum {
    NEW = FOR_RUN | FOR_MCP, /* wherever a sandbox is made on this machine */
    SERVED = NEW | FOR_SERVE,
    REMOTE = FOR_FLEET | FOR_REQUEST,
    KEPT = FOR_STORE | FOR_START, /* and may be given anew for one run */
};

/* clang-format off */
const struct run_option run_options[] = {
    {{"image", 0, "NAME", set_text, AT(plan.image_name), "root file system (default: busybox)"},
     SERVED | REMOTE | FOR_STORE | FIXED, write_text},
    {{"from", 0, "SNAPSHOT", set_text, AT(snapshot_name), "be a clone of it, with its processes"},
     FOR_RUN, NULL},
    {{"no-sharing", 0, NULL, set_flag, AT(plan.is_unshared), "give a clone a copy of the memory"},
     FOR_RUN | FOR_SERVE | FOR_FORK, NULL},
    {{"workspace", 0, "DIR", set_text, AT(workspace), "copied to /workspace (default: .)"},
     NEW | HOST_PLACE, NULL},
    {{"no-workspace", 0, NULL, set_flag, AT(no_workspace), "start in an empty /workspace"},
     NEW | FOR_FLEET, NULL},
    {{"include-ignored", 0, NULL, set_flag, AT(plan.session.workspace.include_ignored),
      "also copy what git ignores"}, NEW | FOR_FLEET | FOR_STORE, write_flag},
    {{"git-dir", 0, "DIR", set_text, AT(plan.session.workspace.trusted_git),
      "let .git lead there, outside the workspace"}, NEW | FOR_FLEET | HOST_PLACE, NULL},
    {{"copy", 0, "HOSTPATH:GUESTPATH", add_copied, AT(copies.copied),
      "a file or directory, after the setup"}, NEW | FOR_START | REPEATS | HOST_INPUT, NULL},
    {{"bring", 0, "PATH[:GUESTPATH]", add_brought, AT(copies.brought),
      "the same if it is there, without credentials"}, NEW | FOR_START | REPEATS | HOST_INPUT, NULL},
    {{"out", 0, "PATH", add_result, AT(plan.session.results.wanted),
      "copy PATH back after the run; repeatable"},
     FOR_RUN | REMOTE | FOR_FLEET_RESULT | REPEATS, write_strings},
    {{"out-dir", 0, "DIR", set_text, AT(out_directory), "where to (default: ./bulkhead-out)"},
     FOR_RUN | FOR_FLEET | FOR_FLEET_RESULT | HOST_PLACE, NULL},

    {OPTION_ALLOW(ACCESS(policy)), SERVED | FOR_FORK | REMOTE | REPEATS, write_allows},
    {OPTION_DENY(ACCESS(policy)), SERVED | FOR_FORK | REMOTE | REPEATS, write_denials},
    {OPTION_POLICY(ACCESS(policy)), SERVED | FOR_FORK | FOR_FLEET | REPEATS | HOST_INPUT, NULL},
    {OPTION_SECRET(ACCESS(secrets)), SERVED | FOR_FORK | KEPT | REPEATS, write_secret_hosts},
    {OPTION_SECRET_HEADER(ACCESS(secrets)), SERVED | FOR_FORK | KEPT | REPEATS, write_secret_headers},
    {{"secret-choice", 0, "VAR@HOST[:PORT]", add_secret_choice, AT(secret_choices),
      "the first of these that is set is a --secret"}, FOR_RUN | REPEATS, NULL},
    {{"keyless", 0, NULL, set_flag, AT(is_keyless), "go on if none is, to log in inside"},
     FOR_RUN | FOR_STORE, write_flag},
    /* Not stored, since a command may hold the value. */
    {OPTION_SECRET_COMMAND(ACCESS(secrets)), SERVED | FOR_FORK | FOR_START | REPEATS, NULL},
    {OPTION_NO_MASKING(ACCESS(secrets)), SERVED | FOR_FORK | KEPT | REPEATS, write_unmasked},
    {OPTION_NAME_RANGE(ACCESS(name_range)), SERVED | FOR_STORE | FIXED, write_name_range},
    {OPTION_UPSTREAM_PROXY(ACCESS(proxy)), SERVED | FOR_FORK | KEPT, write_proxy},
    {OPTION_UPSTREAM_CA(ACCESS(upstream_ca)), SERVED | KEPT | HOST_INPUT, write_host_path},
    {OPTION_LOG_QUOTA(ACCESS(log_quota)), SERVED | KEPT, write_size},
    {OPTION_QUARANTINE_ON_FAULT(ACCESS(quarantines_on_fault)), SERVED | KEPT, write_flag},

    {{"setup", 0, "'SHELL'", add_text, AT(setup), "run this first, as root; repeatable"},
     NEW | REMOTE | REPEATS, write_strings},
    {{"setup-allow", 0, "RULE", add_allow, ACCESS(setup_policy),
      "permit a host until the setup has ended"}, NEW | REMOTE | REPEATS, write_allows},
    {{"setup-secret", 0, "VAR@HOST[:PORT]", add_setup_secret, ACCESS(secrets),
      "a secret that only the setup can use"}, NEW | REPEATS, NULL},
    {{"save-image", 0, "NAME", set_text, AT(plan.saved_image),
      "keep the setup's result as an image"}, FOR_RUN, NULL},
    {{"keep-setup", 0, NULL, set_flag, AT(keeps_setup),
      "run it once, without the workspace, for all runs"}, FOR_RUN, NULL},
    {{"refresh", 0, NULL, set_flag, AT(refreshes), "the same, and run it again now"}, FOR_RUN, NULL},
    {{"command", 0, "'SHELL'", set_text, AT(command), "for when no COMMAND is given"}, FOR_RUN, NULL},
    {{"image-command", 0, NULL, set_flag, AT(runs_image_command),
      "its Entrypoint and Cmd, in its WorkingDir"}, FOR_RUN | FOR_START, NULL},
    {{"publish", 'p', "[ADDR:]HOST:GUEST", add_port, AT(plan.ports),
      "reach a TCP port of the guest's"}, FOR_RUN | FOR_STORE | REPEATS, write_ports},
    {{"volume", 'v', "VOLUME:PATH[:ro]", add_volume, AT(plan.volumes),
      "a disk that outlives the sandbox, made on first use"},
     NEW | FOR_STORE | REPEATS, write_volumes},
    {{"name", 0, "NAME", set_name, AT(plan.name), "keep its files and output until `bulkhead rm`"},
     FOR_RUN | FOR_FLEET, NULL},
    {{"label", 0, "KEY=VALUE", add_label, AT(plan.labels), "for `ps` and the event log"},
     SERVED | FOR_FORK | REMOTE | FOR_STORE | REPEATS, write_labels},
    {{"detach", 'd', NULL, set_flag, AT(detach), "print the ID and return; COMMAND is optional"},
     FOR_RUN, NULL},
    {{"detach", 'd', NULL, set_flag, JOB(is_detached),
      "return once it has started; its output is dropped"}, FOR_EXEC, NULL},

    {{"cpus", 0, "N", set_count, MACHINE(cpus), "processors (default: 1)"},
     SERVED | KEPT, write_count},
    {{"memory", 0, "SIZE", set_capacity, MACHINE(memory), "RAM (default: 1G)"}, SERVED | KEPT, write_size},
    {{"disk", 0, "SIZE", set_capacity, MACHINE(disk), "room for all writes (default: 8G)"},
     SERVED | FOR_STORE | FIXED, write_size},
    {{"mtu", 0, "N", set_mtu, MACHINE(mtu), "of the guest's network card"},
     FOR_RUN | FOR_STORE, write_count},
    {{"max-flows", 0, "N", set_count, AT(plan.max_flows),
      "connections at once (default: half the local ports)"}, FOR_RUN | KEPT, write_count},
    {{"accel", 0, "auto|kvm|tcg", set_accelerator, MACHINE(accelerator),
      "tcg is no security boundary"}, SERVED | KEPT, write_accelerator},
    {{"kernel", 0, "PATH", set_text, AT(plan.kernel_choice),
      "a linux-image .deb, its directory or a vmlinuz"}, SERVED | KEPT | HOST_INPUT, write_host_path},
    {{"cold", 0, NULL, set_flag, AT(plan.cold), "boot the guest; use and make no template"},
     FOR_RUN, NULL},

    {{"env", 'e', "VAR[=VALUE]", add_variable, JOB(env), "set a variable, or pass your own"},
     SERVED | FOR_EXEC | REMOTE | KEPT | REPEATS, write_strings},
    {{"interactive", 'i', NULL, set_flag, JOB(has_stdin), "pass standard input"},
     FOR_RUN | FOR_EXEC | FOR_FLEET, NULL},
    {{"tty", 't', NULL, set_flag, JOB(has_terminal),
      "give the command a terminal; -it for a shell"}, FOR_RUN | FOR_EXEC, NULL},
    {{"user", 'u', "USER[:GROUP]", set_user, JOB(user), "by name or number (default: the image's)"},
     NEW | FOR_EXEC | REMOTE | KEPT | FIXED, write_characters},
    {{"sudo", 0, NULL, set_flag, JOB(grants_sudo), "make that user if need be, and let it use sudo"},
     NEW | FOR_STORE, write_flag},
    {{"workdir", 'w', "DIR", set_directory, JOB(directory),
      "where COMMAND starts (default: /workspace)"}, FOR_RUN | FOR_EXEC | FOR_START, NULL},
    {{"timeout", 0, "DURATION", set_duration, AT(plan.session.timeout_ms),
      "end with 124 after this long"}, NEW | FOR_EXEC | FOR_START | FOR_FORK | REMOTE,
     write_duration},
    {{"result", 0, "FILE", set_text, AT(result_path), "write the outcome and timings as JSON"},
     FOR_RUN | FOR_EXEC | FOR_START | FOR_FLEET | FOR_FLEET_RESULT | HOST_PLACE, NULL},
    {{"quiet", 'q', NULL, set_quiet, 0, "print no warnings or denials, only failures"},
     FOR_RUN | FOR_EXEC | FOR_START | FOR_FORK, NULL},

    /* What Bulkhead works out by itself, and must find the same in a later run. */
    {{"image-digest", 0, "DIGEST", set_text, AT(image_digest), NULL}, FOR_STORE | FIXED, write_text},
    {{"default-env", 0, "VAR=VALUE", add_variable, AT(plan.default_env), NULL},
     FOR_STORE | REPEATS | FIXED, write_strings},
    {{"rule", 0, "RULE", add_stored_rule, ACCESS(policy), NULL},
     FOR_STORE | REPEATS, write_stored_rules},
    {{"placeholder", 0, "VAR=TEXT", set_placeholder, ACCESS(secrets), NULL},
     FOR_STORE | REPEATS, write_placeholders},
    {{"proxy-had-password", 0, NULL, set_proxy_had_password, ACCESS(proxy), NULL},
     FOR_STORE, write_proxy_had_password},
    {{0}, 0, NULL},
};
/* clang-format on */

const struct run_option *run_option_find(const char *name, enum option_use use)
{
    for (const struct run_option *option = run_options; option->spec.name; option++)
        if ((option->uses & use) && text_equal(option->spec.name, name))
            return option;
    return NULL;
}

void run_option_write(const struct run_option *option, const struct specification *specification,
                      struct strings *values)
{
    option->write((const char *)specification + option->spec.offset, values);
}

const char *run_option_first_given(const struct specification *specification, enum option_use use,
                                   unsigned except)
{
    for (const struct run_option *option = run_options; option->spec.name; option++) {
        AUTO_STRINGS struct strings values = {0};
        if ((option->uses & use) && !(option->uses & except) && option->write)
            run_option_write(option, specification, &values);
        if (values.count > 0)
            return option->spec.name;
    }
    return NULL;
}

struct option_spec *run_options_for(enum option_use use, const struct option_spec *more)
{
    size_t more_count = 0, count = 0;
    while (more && more[more_count].name)
        more_count++;
    struct option_spec *table = allocate(COUNT_OF(run_options) + more_count, sizeof *table);
    for (const struct run_option *option = run_options; option->spec.name; option++)
        if (option->uses & use)
            table[count++] = option->spec;
    for (size_t i = 0; i < more_count; i++)
        table[count++] = more[i];
    return table;
}
