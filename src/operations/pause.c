/* `pause`. */
#include "base/lock.h"
#include "operations/operations.h"
#include "operations/state_copy.h"
#include "store/saved.h"

static bool await_end(const struct sandbox_entry *entry, struct error *error)
{
    struct wait wait = {.what = "the sandbox's processes to end"};
    while (registry_is_running(entry->directory) && saved_exists(entry->directory))
        if (!wait_some_more(&wait, error))
            return false;
    return true;
}

bool operation_pause(const char *name, struct error *error)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    AUTO_STATE_COPY struct state_copy state = {0};
    if (!registry_find(&entry, name, error) || !state_copy_check(&entry, error))
        return false;
    if (text_equal(text_at(entry.record, "state"), "paused"))
        return true;
    if (state_copy_begin(&state, &entry, entry.directory, error) &&
        saved_seal(state.saving, state.facts, error) &&
        state_copy_order(&state, json_pack("{ss}", "order", "pause"), true, error))
        return await_end(&entry, error);
    if (state.saving >= 0)
        remove_tree(entry.directory, SAVING_DIRECTORY);
    return false;
}
