#include "job/outcome.h"

#include <fcntl.h>
#include <signal.h>

#include "base/io.h"

enum {
    EXIT_TIMED_OUT = 124,
    EXIT_SIGNAL_BASE = 128
};

int outcome_exit_status(const struct outcome *outcome)
{
    switch (outcome->kind) {
    case OUTCOME_DETACHED:
        return 0;
    case OUTCOME_EXITED:
        return outcome->code;
    case OUTCOME_SIGNALLED:
        return EXIT_SIGNAL_BASE + outcome->code;
    case OUTCOME_OUT_OF_MEMORY:
        return EXIT_SIGNAL_BASE + SIGKILL;
    case OUTCOME_TIMEOUT:
        return EXIT_TIMED_OUT;
    default:
        return EXIT_OWN_FAILURE;
    }
}

static json_t *span(uint64_t from, uint64_t to)
{
    return from && to ? json_integer((json_int_t)(to - from)) : json_null();
}

json_t *outcome_json(const struct outcome *outcome)
{
    static const char *const names[] = {
        [OUTCOME_PENDING] = "error",
        [OUTCOME_DETACHED] = "error", /* its supervisor writes the result */
        [OUTCOME_EXITED] = "exited",
        [OUTCOME_SIGNALLED] = "signalled",
        [OUTCOME_TIMEOUT] = "timeout",
        [OUTCOME_OUT_OF_MEMORY] = "out-of-memory",
        [OUTCOME_SETUP_FAILED] = "setup-failed",
        [OUTCOME_QUARANTINED] = "quarantined",
        [OUTCOME_PAUSED] = "paused",
        [OUTCOME_ERROR] = "error",
    };
    uint64_t command_end = outcome->exited ? outcome->exited : outcome->ended;
    json_t *timings = json_pack("{so so so so}", "boot_ms", span(outcome->began, outcome->booted),
                                "start_ms", span(outcome->began, outcome->started), "command_ms",
                                span(outcome->started, command_end), "total_ms",
                                span(outcome->began, outcome->ended));
    json_t *result =
        json_pack("{si ss si so s[]}", "schema", JSON_SCHEMA, "outcome", names[outcome->kind],
                  "exit_code", outcome_exit_status(outcome), "timings", timings, "denials");
    if (outcome->kind == OUTCOME_SIGNALLED)
        json_object_set_new(result, "signal", json_integer(outcome->code));
    if (outcome->disk_full)
        json_object_set_new(result, "disk_full", json_true());
    if (outcome->kind >= OUTCOME_SETUP_FAILED)
        json_object_update_new(result,
                               json_pack("{so ss}", "error", json_text(outcome->error.text),
                                         "error_code", error_code_name(outcome->error.code)));
    if (outcome->sandbox[0])
        json_object_set_new(result, "sandbox", json_string(outcome->sandbox));
    if (outcome->details)
        json_object_update(result, outcome->details);
    return result;
}

void outcome_refuse(struct outcome *outcome, const struct error *error)
{
    outcome->kind = OUTCOME_ERROR;
    outcome->error = *error;
    say("%s", error->text);
}

bool result_open(const char *path, int *fd, struct error *error)
{
    *fd = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666) : -1;
    return !path || *fd >= 0 || fail_errno(error, "--result: cannot write %s", path);
}

int result_write(int fd, struct outcome *outcome)
{
    AUTO_JSON json_t *result = outcome_json(outcome);
    AUTO_BUFFER struct buffer text = {0};
    struct error error;
    json_decref(outcome->details);
    outcome->details = NULL;
    json_serialise(result, true, &text);
    if (fd < 0 || outcome->kind == OUTCOME_DETACHED ||
        write_all(fd, buffer_bytes(&text), text.length))
        return outcome_exit_status(outcome);
    error_set_errno(&error, "cannot write the --result file");
    say("%s", error.text);
    return EXIT_OWN_FAILURE;
}
