/* bulkhead-fleet ACTION DESCRIPTOR; the descriptor holds the settings. */
#include <signal.h>
#include <stdio.h>

#include "base/io.h"
#include "fleet/fleet.h"

static const struct {
    const char *name;
    fleet_action *act;
} actions[] = {
    {"run", fleet_run},         {"result", fleet_result},     {"status", fleet_status},
    {"isolate", fleet_isolate}, {"restore", fleet_restore},   {"agent", fleet_agent},
    {"task", fleet_task},       {"run-live", fleet_run_live}, {"front", fleet_front},
    {"fate", fleet_fate},
};

static json_t *read_settings(const char *descriptor)
{
    uint64_t number;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int fd =
        text_to_number(descriptor, strlen(descriptor), INT32_MAX, &number) ? (int)number : -1;
    return read_to_end(fd, 16 * MIB, &text) ? json_loads(buffer_text(&text), 0, NULL) : NULL;
}

int main(int argc, char **argv)
{
    struct error error = {.text = "this program is run by `bulkhead fleet`"};
    __attribute__((cleanup(nomad_close))) struct nomad nomad = {0};
    AUTO_JSON json_t *settings = argc == 3 ? read_settings(argv[2]) : NULL;
    int status = FLEET_FAILED;
    signal(SIGPIPE, SIG_IGN);
    if (flag_at(settings, "quiet"))
        silence_notices();
    for (size_t i = 0; settings && i < COUNT_OF(actions); i++)
        if (text_equal(actions[i].name, argv[1]) &&
            (actions[i].act == fleet_task || nomad_open(&nomad, &error)))
            status = actions[i].act(&nomad, settings, &error);
    if (status != FLEET_FAILED && fflush(stdout) == 0 && !ferror(stdout))
        return status;
    if (status != FLEET_FAILED)
        error_set_errno(&error, "cannot write the output");
    say("%s", error.text);
    return EXIT_OWN_FAILURE;
}
