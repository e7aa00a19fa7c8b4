#include "cli/job_options.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/commands.h"
#include "supervisor/accelerator.h"

bool add_variable(void *env, const char *text, struct error *error)
{
    if (!*text || *text == '=')
        return fail(error, "the variable has no name; write VAR=VALUE, or VAR to pass your own");
    if (strchr(text, '=')) {
        env_set(env, text);
        return true;
    }
    for (char **ours = environ; *ours; ours++)
        if (text_starts_with(*ours, text) && (*ours)[strlen(text)] == '=')
            env_set(env, *ours);
    return true;
}

bool set_user(void *field, const char *value, struct error *error)
{
    return (*value && text_format(field, USER_SIZE, "%s", value)) ||
           fail(error, "give a name or a number, as in 1000:1000");
}

bool set_accelerator(void *field, const char *value, struct error *error)
{
    static const char *const names[] = {
        [ACCEL_AUTO] = "auto", [ACCEL_KVM] = "kvm", [ACCEL_TCG] = "tcg"};
    for (enum accelerator each = ACCEL_AUTO; each <= ACCEL_TCG; each++) {
        if (strcasecmp(value, names[each]) == 0) {
            *(enum accelerator *)field = each;
            return true;
        }
    }
    return fail(error, "'%s' is not auto, kvm or tcg", value);
}

void job_take_command(struct job *job, char **operands)
{
    while (*operands)
        strings_add(&job->argv, *operands++);
    /* The terminal that the command sees is our filter's, whatever ours is. */
    if (job->has_terminal)
        env_inherit(&job->env, &(struct strings){(char *[]){(char[]){"TERM=xterm-256color"}}, 1});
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
    json_serialise(result, true, &text);
    if (fd < 0 || write_all(fd, buffer_bytes(&text), text.length))
        return outcome_exit_status(outcome);
    error_set_errno(&error, "cannot write the --result file");
    return command_failed(&error, EXIT_OWN_FAILURE);
}
