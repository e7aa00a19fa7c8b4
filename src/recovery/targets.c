#include "recovery/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

#include "base/home.h"

const struct sandbox_entry *targets_find(const struct targets *targets, const char *id)
{
    for (size_t i = 0; i < targets->count; i++)
        if (text_equal(path_last(targets->entries[i].path), id))
            return &targets->entries[i];
    return NULL;
}

void targets_add(struct targets *targets, struct sandbox_entry *entry)
{
    if (targets_find(targets, path_last(entry->path))) {
        registry_close(entry);
        return;
    }
    targets->entries = reallocate(targets->entries, targets->count + 1, sizeof *entry);
    targets->entries[targets->count++] = *entry;
    entry->record = NULL;
}

/* Each costs a few descriptors, and a large host has more than the usual limit allows for. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool add_directory(struct targets *targets, const char *registry, const char *id,
                          struct error *error)
{
    struct sandbox_entry entry = {0};
    if (!path_join(entry.path, registry, id, error))
        return false;
    AUTO_CLOSE int directory = open_directory(AT_FDCWD, entry.path);
    if (directory < 0)
        return errno == ENOENT || errno == ENOTDIR ||
               fail_errno(error, "cannot read %s", entry.path);
    /* Without a record it is being removed, or has yet to look for the host's marker. */
    if (*id == '.' || !(entry.record = record_read(directory, id)))
        return true;
    entry.directory = take_fd(&directory);
    if (record_is_on_node(entry.record))
        registry_close(&entry); /* that is for `fleet isolate` */
    else
        targets_add(targets, &entry);
    return true;
}

bool targets_add_all(struct targets *targets, struct error *error)
{
    char registry[PATH_MAX];
    AUTO_STRINGS struct strings ids = {0};
    bool complete = true;
    raise_descriptor_limit();
    if (!home_path(HOME_STATE, "sandboxes", registry, error))
        return false;
    if (!list_directory(AT_FDCWD, registry, &ids))
        return errno == ENOENT || fail_errno(error, "cannot list %s", registry);
    for (size_t i = 0; i < ids.count; i++)
        complete &= add_directory(targets, registry, ids.items[i], error);
    return complete;
}

void targets_close(struct targets *targets)
{
    for (size_t i = 0; i < targets->count; i++)
        registry_close(&targets->entries[i]);
    free(targets->entries);
}
