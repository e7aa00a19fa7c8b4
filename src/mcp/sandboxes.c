/* A sandbox's name says which command line's server made it, and ends with a random part that only
 * its agent is told. So that agent finds it again through a later server, and no other does. */
#include <unistd.h>

#include "mcp/call.h"
#include "operations/operations.h"

/* It waits for the end of its input, which is the lifeline. */
static int create_in_child(const void *context)
{
    const struct call *call = context;
    struct specification *specification = call->setup->specification;
    silence_notices();
    specification->plan.name = call->name;
    specification->plan.session.job.has_stdin = true;
    specification->detach = true;
    secrets_renew_placeholders(&specification->plan.access.secrets);
    return operation_run(specification, -1, &(struct outcome){0});
}

bool create_sandbox_tool(struct call *call)
{
    const struct tool_setup *setup = call->setup;
    struct error error;
    uint64_t unique;
    /* One at a time, so that the count holds. */
    INVARIANT(lockf(TOOL_CREATION_LOCK_FD, F_LOCK, 0) == 0);
    AUTO_JSON json_t *records = registry_list(&error);
    size_t ours = 0;
    for (size_t i = 0; i < json_array_size(records); i++)
        ours += text_starts_with(text_at(json_array_get(records, i), "name"), setup->owner);
    if (ours >= setup->max_sandboxes)
        return say_to_agent(
            call, "There are as many sandboxes as the operator allows; remove one first.");
    random_fill(&unique, sizeof unique);
    text_format(call->name, sizeof call->name, "%s%012jx", setup->owner, (uintmax_t)unique >> 16);
    if (run_operation(call, create_in_child, TOOL_LIFELINE_FD) != 0)
        return false;
    buffer_free(&call->text);
    say_to_agent(call, call->name);
    call->structured = json_pack("{ss}", "sandbox", call->name);
    return true;
}

/* With today's rules and secrets. */
static int start_in_child(const void *context)
{
    static struct specification anew = {.has_own_access = true, .plan.session.job.has_stdin = true};
    const struct call *call = context;
    silence_notices();
    anew.plan.access = call->setup->specification->plan.access;
    return operation_start(argument(call, "sandbox"), &anew, -1, &(struct outcome){0});
}

bool take_up_sandbox(struct call *call, bool must_run)
{
    AUTO_ENTRY struct sandbox_entry entry = {0};
    const char *name = argument(call, "sandbox");
    struct error error;
    if (!text_starts_with(name, call->setup->family) || strpbrk(name, ":/"))
        return say_to_agent(call, "That is not a sandbox that create_sandbox gave you.");
    if (!registry_find(&entry, name, &error))
        return say_to_agent(call, error.text);
    if (!must_run || registry_is_running(entry.directory))
        return true;
    if (run_operation(call, start_in_child, TOOL_LIFELINE_FD) != 0)
        return false;
    buffer_free(&call->text);
    return true;
}

bool remove_sandbox_tool(struct call *call)
{
    struct error error;
    if (!operation_remove(argument(call, "sandbox"), true, &error))
        return say_to_agent(call, error.text);
    say_to_agent(call, "Removed.");
    return true;
}
