#include "cli/doctor_trial.h"

#include <sys/stat.h>

#include "base/process.h"

#define CONTENTS "there and back\n"
#define JOB "cp in out && ping -c 1 -W 20 198.19.255.1"

static bool has_come_back(const char *workspace, struct error *error)
{
    AUTO_BUFFER struct buffer contents = {0};
    char path[PATH_MAX];
    return path_join(path, workspace, "bulkhead-out/out", error) &&
           read_file(path, KIB, &contents, error) &&
           (text_equal(buffer_text(&contents), CONTENTS) ||
            fail(error, "a file came back from the sandbox changed"));
}

json_t *doctor_trial(struct error *error)
{
    AUTO_STAGING struct staging work = {.lock = -1};
    char program[PATH_MAX], parent[PATH_MAX], input[PATH_MAX], result_path[PATH_MAX];
    if (!own_program("bulkhead", program, error) ||
        !home_directory(HOME_CACHE, "trials", parent, error) ||
        !staging_open(&work, parent, error) || !path_join(input, work.path, "in", error) ||
        !path_join(result_path, work.path, "result.json", error) ||
        !write_file(input, CONTENTS, strlen(CONTENTS), 0644, error))
        return NULL;
    const char *const argv[] = {program,        "run",      "--out",     "out", "--label",
                                "doctor=trial", "--result", result_path, "--",  "sh",
                                "-c",           JOB,        NULL};
    bool ended_well = child_run(&(struct spawn){.argv = argv, .directory = work.path}, NULL, error);
    AUTO_JSON json_t *result = json_load_file(result_path, 0, NULL);
    if (*text_at(result, "error"))
        error_set(error, "%s", text_at(result, "error"));
    else if (result && !ended_well)
        error_set(error, "the guest started, but could not read its workspace or reach the gate");
    else if (ended_well && !result)
        error_set(error, "the run left no result in %s", parent);
    return ended_well && result && has_come_back(work.path, error) ? json_incref(result) : NULL;
}
