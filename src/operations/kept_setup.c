#include "operations/kept_setup.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/digest.h"
#include "operations/operations.h"
#include "operations/option_values.h"

struct kept_name {
    char text[64];
};

/* All that decides the result, but for what the base image's name means today, so that a newer base
 * replaces the old result. With its slash, no registry is ever asked for it. */
static struct kept_name name_of(const struct specification *specification)
{
    AUTO_STRINGS struct strings facts = {0};
    struct digester digester = {0};
    struct kept_name name;
    char label[24];
    strings_add(&facts, specification->plan.image_name);
    write_strings(&specification->setup, &facts);
    strings_add(&facts, "");
    write_allows(&specification->plan.access.setup_policy, &facts);
    for (size_t i = 0; i < facts.count; i++)
        digester_add(&digester, facts.items[i], strlen(facts.items[i]) + 1);
    text_as_name(label, sizeof label, specification->profile_name);
    text_format(name.text, sizeof name.text, "setup/%s%s%.16s", label, *label ? "-" : "",
                digester_finish(&digester).hex);
    return name;
}

static bool is_made_from(const char *name, const char *base_digest)
{
    struct image kept;
    if (!image_open_stored(name, &kept))
        return false;
    image_close(&kept);
    return text_equal(kept.made_from, base_digest);
}

struct making {
    struct specification *specification;
    const char *name;
    struct outcome *outcome; /* shared with the parent */
};

/* It starts from nothing, so that no option reaches the setup unless it is named here. */
static int make(const void *context)
{
    static struct specification alone = {.no_workspace = true, .has_access = true};
    const struct making *making = context;
    const struct sandbox_plan *given = &making->specification->plan;
    struct sandbox_plan *plan = &alone.plan;
    alone.setup = making->specification->setup;
    plan->image_name = given->image_name;
    plan->saved_image = making->name;
    plan->machine = (struct machine){.accelerator = given->machine.accelerator,
                                     .cpus = given->machine.cpus,
                                     .memory = given->machine.memory,
                                     .disk = given->machine.disk};
    plan->kernel_choice = given->kernel_choice;
    plan->cold = given->cold;
    plan->labels = given->labels;
    plan->session.timeout_ms = given->session.timeout_ms;
    plan->access = given->access;
    secrets_keep_only(&plan->access.secrets, SECRETS_OF_SETUP);
    return operation_run(&alone, -1, making->outcome);
}

static bool make_in_child(struct specification *specification, const char *name,
                          struct outcome *outcome)
{
    struct error error;
    struct child child;
    struct making making = {
        specification, name,
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    const struct spawn spawn = {.argv = (const char *[]){"the setup", NULL},
                                .fds = (int[]){-1, STDERR_FILENO, STDERR_FILENO},
                                .fd_count = 3,
                                .run = make,
                                .context = &making};
    if (making.outcome == MAP_FAILED)
        end_if_out_of_memory();
    notify("setting up %s; the result is kept as the image %s", specification->plan.image_name,
           name);
    bool has_started = child_spawn(&spawn, &child, &error);
    bool is_made = has_started && child_wait(&child);
    if (!is_made && making.outcome->kind > OUTCOME_EXITED) {
        *outcome = *making.outcome;
        outcome->details = NULL;
    } else if (!is_made) {
        if (has_started)
            error_set(&error, "the setup's sandbox ended before its result was kept; try again");
        outcome_refuse(outcome, &error);
    }
    munmap(making.outcome, sizeof *outcome);
    return is_made;
}

/* Calls that start together wait for one setup, for as long as that takes. */
static int lock_making(const char *name, struct error *error)
{
    char path[PATH_MAX];
    if (!home_directory(HOME_CACHE, "setups", path, error) ||
        !path_join(path, path, path_last(name), error))
        return -1;
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0) {
        error_set_errno(error, "cannot write %s", path);
    } else if (flock(lock, LOCK_EX | LOCK_NB) < 0) {
        notify("waiting for another command, which is making %s", name);
        flock(lock, LOCK_EX);
    }
    return lock;
}

static bool provide(struct specification *specification, const char *name, struct outcome *outcome)
{
    struct image base;
    struct error error;
    AUTO_CLOSE int lock = -1;
    if (!image_open(specification->plan.image_name, &base, &error)) {
        outcome_refuse(outcome, &error);
        return false;
    }
    image_close(&base);
    if (!specification->refreshes && is_made_from(name, base.digest))
        return true;
    lock = lock_making(name, &error);
    if (lock < 0) {
        outcome_refuse(outcome, &error);
        return false;
    }
    return (!specification->refreshes && is_made_from(name, base.digest)) ||
           make_in_child(specification, name, outcome);
}

bool kept_setup_use(struct specification *specification, struct outcome *outcome)
{
    if (specification->setup.count == 0)
        return true;
    const struct kept_name name = name_of(specification);
    if (!provide(specification, name.text, outcome))
        return false;
    specification->plan.image_name = specification_keep_text(specification, name.text);
    kept_setup_skip(specification);
    return true;
}

bool kept_setup_would_give(const struct specification *specification, const char *name,
                           const char *digest)
{
    const char *base = specification->plan.image_name;
    bool has_setup = specification->setup.count > 0;
    struct image image;
    if (!text_equal(name, has_setup ? name_of(specification).text : base))
        return false;
    /* What has been removed since is no reason to move. */
    if (!image_open_stored(name, &image))
        return true;
    image_close(&image);
    if (!text_equal(image.digest, digest))
        return false;
    if (!has_setup || !image_open_stored(base, &image))
        return true;
    image_close(&image);
    return is_made_from(name, image.digest);
}

void kept_setup_skip(struct specification *specification)
{
    struct access *access = &specification->plan.access;
    strings_free(&specification->setup);
    policy_free(&access->setup_policy);
    access->setup_policy = (struct policy){0};
    secrets_keep_only(&access->secrets, SECRETS_OF_COMMAND);
    specification->keeps_setup = specification->refreshes = false;
}
