#include "operations/specification.h"

#include <unistd.h>

#include "base/units.h"
#include "operations/run_options.h"

#define HEADING SPECIFICATION_HEADING
#define SUDO_USER "user"
#define MEMORY_MIN (128 * MIB)
#define DISK_MIN (8 * MIB)
#define SIZE_LIMIT (8192 * GIB)

enum {
    CPUS_MAX = 255
};

static void fill_in_defaults(struct specification *specification)
{
    struct machine *machine = &specification->plan.machine;
    machine->cpus = machine->cpus ? machine->cpus : 1;
    machine->memory = machine->memory ? machine->memory : GIB;
    machine->disk = machine->disk ? machine->disk : 8 * GIB;
    machine->mtu = machine->mtu ? machine->mtu : MTU_SANDBOX;
    if (!specification->plan.image_name)
        specification->plan.image_name = BUILT_IN_IMAGE;
    if (!specification->out_directory)
        specification->out_directory = DEFAULT_OUT_DIRECTORY;
    struct job *job = &specification->plan.session.job;
    if (job->grants_sudo && !job->user[0])
        text_format(job->user, sizeof job->user, SUDO_USER);
    specification->keeps_setup |= specification->refreshes;
}

static bool check_size(const char *option, uint64_t size, uint64_t least, struct error *error)
{
    return (size >= least && size <= SIZE_LIMIT) ||
           fail(error, "%s must be between %s and %s; a size takes K, M or G, as in 2G", option,
                format_size(least).text, format_size(SIZE_LIMIT).text);
}

static bool check(const struct specification *specification, struct error *error)
{
    const struct sandbox_plan *plan = &specification->plan;
    if (specification->workspace && specification->no_workspace)
        return fail(error, "--workspace and --no-workspace contradict each other; give one");
    if (!specification->setup.count && (plan->saved_image || plan->access.setup_policy.count))
        return fail(error, "--setup-allow and --save-image need --setup 'SHELL'");
    if (!specification->setup.count && secrets_are_for_setup(&plan->access.secrets))
        return fail(error, "--setup-secret needs --setup 'SHELL'; the command gets a --secret");
    if (!specification->setup.count && specification->keeps_setup)
        return fail(error, "--keep-setup and --refresh need --setup 'SHELL'");
    if (specification->keeps_setup && plan->saved_image)
        return fail(error, "--keep-setup and --save-image both name the setup's result; give one");
    if (plan->is_unshared && !plan->snapshot)
        return fail(error, "--no-sharing is for a clone; no other sandbox shares any memory");
    if (specification->detach && plan->session.job.has_stdin && isatty(STDIN_FILENO))
        return fail(
            error,
            "-d cannot keep reading the terminal; leave out -i, and use `bulkhead exec -it`");
    if (plan->max_flows > FLOWS_MAX)
        return fail(error, "--max-flows must be between 1 and %d", FLOWS_MAX);
    if (plan->machine.cpus > CPUS_MAX)
        return fail(error, "--cpus must be between 1 and %d", CPUS_MAX);
    return check_size("--memory", plan->machine.memory, MEMORY_MIN, error) &&
           check_size("--disk", plan->machine.disk, plan->name ? 4 * DISK_MIN : DISK_MIN, error);
}

bool specification_complete(struct specification *specification, struct error *error)
{
    struct machine *machine = &specification->plan.machine;
    fill_in_defaults(specification);
    if (!check(specification, error)) {
        error->code = ERROR_INVALID;
        return false;
    }
    machine->disk -= machine->disk % (4 * KIB);
    return true;
}

void specification_free(struct specification *specification)
{
    sandbox_plan_free(&specification->plan);
    strings_free(&specification->setup);
    strings_free(&specification->secret_choices);
    copies_free(&specification->copies);
    strings_free(&specification->stored_values);
}

const char *specification_keep_text(struct specification *specification, const char *text)
{
    struct strings *kept = &specification->stored_values;
    strings_add(kept, text);
    return kept->items[kept->count - 1];
}

void specification_format(const struct specification *specification, struct buffer *out)
{
    buffer_append(out, HEADING, strlen(HEADING));
    for (const struct run_option *option = run_options; option->spec.name; option++) {
        AUTO_STRINGS struct strings values = {0};
        if (option->uses & FOR_STORE)
            run_option_write(option, specification, &values);
        for (size_t i = 0; i < values.count; i++) {
            buffer_append(out, option->spec.name, strlen(option->spec.name));
            buffer_append(out, "=", 1);
            buffer_append(out, values.items[i], strlen(values.items[i]) + 1);
        }
    }
}

bool specification_restore(struct specification *specification, const char *name, const char *value,
                           struct error *error)
{
    AUTO_STRINGS struct strings given = {0};
    const struct run_option *option = run_option_find(name, FOR_STORE);
    if (!option)
        return fail(error, "this Bulkhead does not know its '%.40s'; upgrade it", name);
    if (specification->has_own_access &&
        option->spec.offset - offsetof(struct specification, plan.access) < sizeof(struct access))
        return true;
    if (!(option->uses & REPEATS))
        run_option_write(option, specification, &given);
    if (given.count > 0)
        return true;
    return option_apply(&option->spec, specification, specification_keep_text(specification, value),
                        error);
}

bool specification_parse(struct specification *specification, const char *bytes, size_t length,
                         struct error *error)
{
    const char *end = bytes + length;
    if (length <= strlen(HEADING) || memcmp(bytes, HEADING, strlen(HEADING)) != 0 || end[-1])
        return fail_as(ERROR_DAMAGED, error, "it is damaged, or from a newer Bulkhead");
    for (const char *entry = bytes + strlen(HEADING); entry < end; entry += strlen(entry) + 1) {
        AUTO_FREE char *name = copy_string(entry);
        char *equals = strchr(name, '=');
        if (!equals)
            return fail_as(ERROR_DAMAGED, error, "it is damaged");
        *equals = '\0';
        if (!specification_restore(specification, name, equals + 1, error))
            return false;
    }
    return true;
}

bool specification_read(struct specification *specification, const struct sandbox_entry *entry,
                        struct error *error)
{
    char path[PATH_MAX];
    AUTO_BUFFER struct buffer bytes = {0};
    if (!may_exist(entry->directory, SPECIFICATION_FILE))
        return specification_assume(specification, entry, error);
    if (!path_join(path, entry->path, SPECIFICATION_FILE, error) ||
        !read_file(path, SPECIFICATION_SIZE_MAX, &bytes, error))
        return false;
    return specification_parse(specification, buffer_text(&bytes), bytes.length, error) ||
           fail_within(error, "%s", path);
}
