/* A command in the background leaves its output and its exit status in the guest's memory. */
#include "mcp/call.h"
#include "operations/operations.h"

#define PLACE "/dev/shm/.bulkhead-commands"
#define START                                                                      \
    "mkdir -p " PLACE "; c=" PLACE "/$2; : >$c.out; echo $$ >$c.pid; trap : TERM;" \
    "/bin/sh -c \"$1\" >>$c.out 2>&1; echo $? >$c.part; mv $c.part $c.status"
/* Its first line is the status, or "running". Each check gets what the last one did not. */
#define CHECK                                                                               \
    "c=" PLACE "/$1; [ -e $c.pid ] || sleep 1; [ -e $c.pid ] || exit 3;"                    \
    "[ -z \"$3\" ] || [ -e $c.status ] || kill -TERM -$(cat $c.pid); n=$2;"                 \
    "while [ $n -gt 0 ] && [ ! -e $c.status ]; do sleep 1; n=$((n - 1)); done;"             \
    "cat $c.status 2>/dev/null || echo running; seen=$(cat $c.seen 2>/dev/null || echo 0);" \
    "size=$(wc -c <$c.out); tail -c +$((seen + 1)) $c.out | head -c $((size - seen));"      \
    "echo $size >$c.seen"

enum {
    DEFAULT_TIMEOUT_SECONDS = 600,
    WAIT_MAX_SECONDS = 50, /* clients give up after a minute */
    STOP_WAIT_SECONDS = 3,
    STATUS_NO_SUCH_COMMAND = 3
};

static double number_argument(const struct call *call, const char *name, double otherwise)
{
    const json_t *value = json_object_get(call->arguments, name);
    return value ? json_number_value(value) : otherwise;
}

static int execute(const struct call *call, struct session_plan *plan, const char *const *words)
{
    strings_add(&plan->job.argv, "/bin/sh");
    strings_add(&plan->job.argv, "-c");
    while (*words)
        strings_add(&plan->job.argv, *words++);
    return operation_exec(argument(call, "sandbox"), plan, &(struct outcome){0});
}

static int run_in_child(const void *call)
{
    double seconds = number_argument(call, "timeout_seconds", DEFAULT_TIMEOUT_SECONDS);
    if (seconds < 0.001 || seconds > UINT32_MAX) {
        say("timeout_seconds must be between 0.001 and %u", UINT32_MAX);
        return EXIT_OWN_FAILURE;
    }
    return execute(call, &(struct session_plan){.timeout_ms = (uint64_t)(seconds * 1000)},
                   (const char *[]){argument(call, "command"), NULL});
}

/* A negative status is that of one that still runs. */
static bool report(struct call *call, int status)
{
    char text[64] = "[still running]";
    call->structured =
        json_pack("{so so}", "exit_status", status < 0 ? json_null() : json_integer(status),
                  "output", text_json(&call->text));
    if (status >= 0)
        text_format(text, sizeof text, "[exit status %d]", status);
    say_to_agent(call,
                 call->text.length && !text_ends_with(buffer_text(&call->text), "\n") ? "\n" : "");
    say_to_agent(call, text);
    return status <= 0;
}

bool run_command_tool(struct call *call)
{
    return report(call, run_operation(call, run_in_child, -1));
}

static int start_in_child(const void *context)
{
    const struct call *call = context;
    return execute(call, &(struct session_plan){.job.is_detached = true},
                   (const char *[]){START, "sh", argument(call, "command"), call->name, NULL});
}

bool start_command_tool(struct call *call)
{
    uint8_t random[4];
    random_fill(random, sizeof random);
    text_hex(call->name, random, sizeof random);
    if (run_operation(call, start_in_child, -1) != 0)
        return false;
    say_to_agent(call, call->name);
    call->structured = json_pack("{ss}", "id", call->name);
    return true;
}

static int check_in_child(const void *context)
{
    const struct call *call = context;
    bool stops = flag_at(call->arguments, "stop");
    double seconds = number_argument(call, "wait_seconds", stops ? STOP_WAIT_SECONDS : 0);
    char wait[16];
    text_format(wait, sizeof wait, "%d", (int)MIN(MAX(seconds, 0), WAIT_MAX_SECONDS));
    silence_notices();
    return execute(
        call, &(struct session_plan){.timeout_ms = 2000 * WAIT_MAX_SECONDS},
        (const char *[]){CHECK, "sh", argument(call, "id"), wait, stops ? "stop" : "", NULL});
}

bool check_command_tool(struct call *call)
{
    const char *id = argument(call, "id");
    uint64_t status;
    int own = *id && !id[strspn(id, "0123456789abcdef")] ? run_operation(call, check_in_child, -1)
                                                         : STATUS_NO_SUCH_COMMAND;
    if (own == STATUS_NO_SUCH_COMMAND)
        return say_to_agent(call, "There is no such command; the sandbox may have started anew.");
    if (own != 0)
        return false;
    size_t length = strcspn(buffer_text(&call->text), "\n");
    bool has_ended = text_to_number(buffer_text(&call->text), length, UINT8_MAX, &status);
    buffer_consume(&call->text, MIN(length + 1, call->text.length));
    return report(call, has_ended ? (int)status : -1);
}
