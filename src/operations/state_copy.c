#include "operations/state_copy.h"

#include <fcntl.h>
#include <poll.h>

#include "base/sparse_file.h"
#include "store/orders.h"
#include "store/quarantine.h"
#include "store/saved.h"

enum {
    ORDER_TIMEOUT_MS = 30 * 1000,
    SILENCE_TOLD_MS = 3 * 1000
};

bool state_copy_check(const struct sandbox_entry *entry, struct error *error)
{
    const json_t *record = entry->record;
    return quarantine_check(entry, error) &&
           ((*text_at(record, "name") && text_equal(text_at(record, "kind"), "sandbox")) ||
            fail_as(ERROR_INVALID, error, "%s cannot be saved; only a sandbox with a --name can",
                    registry_name(record)));
}

/* The supervisor has the deadline. */
static json_t *next_answer(const struct state_copy *state, int *fd, struct error *error)
{
    const char *name = registry_name(state->entry->record);
    if (poll(&(struct pollfd){state->socket, POLLIN, 0}, 1, SILENCE_TOLD_MS) == 0)
        notify("waiting for %s to write out its disk", name);
    json_t *answer = orders_await(state->socket, fd, -1, error);
    if (!answer)
        error_prefix(error, "sandbox %s", name);
    return answer;
}

static bool take_files(struct state_copy *state, struct error *error)
{
    for (;;) {
        AUTO_CLOSE int fd = -1;
        AUTO_JSON json_t *answer = next_answer(state, &fd, error);
        const char *name = text_at(answer, "file");
        if (!answer)
            return false;
        if ((state->facts = json_incref(value_at(answer, "facts"))))
            return true;
        if (!sparse_store(fd, state->saving, path_last(name), flag_at(answer, "is_constant")))
            return fail_errno(error, "cannot save the guest's %s", name);
    }
}

/* The order comes first: of two commands at once, only one gets as far as the directory. */
bool state_copy_begin(struct state_copy *state, const struct sandbox_entry *entry, int directory,
                      struct error *error)
{
    *state = (struct state_copy){.entry = entry, .socket = -1, .saving = -1};
    AUTO_JSON json_t *order = json_pack("{ss}", "order", "save");
    AUTO_JSON json_t *answer = orders_send(entry, order, &state->socket, ORDER_TIMEOUT_MS, error);
    return answer && (state->saving = saved_begin(directory, error)) >= 0 &&
           take_files(state, error);
}

bool state_copy_order(const struct state_copy *state, json_t *order, bool has_answer,
                      struct error *error)
{
    AUTO_JSON json_t *owned = order;
    bool was_sent = orders_send_json(state->socket, owned, -1);
    AUTO_JSON json_t *answer = has_answer || !was_sent ? next_answer(state, NULL, error) : NULL;
    return has_answer || !was_sent ? answer != NULL : true;
}

void state_copy_close(struct state_copy *state)
{
    if (!state->entry)
        return;
    close_fd(&state->socket);
    close_fd(&state->saving);
    json_decref(state->facts);
    state->facts = NULL;
}
