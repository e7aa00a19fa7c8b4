#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/policy_commands.h"
#include "cli/recovery_commands.h"
#include "cli/sandbox_commands.h"

static const struct command *const commands[] = {
    &command_agent,
    &command_run,
    &command_start,
    &command_exec,
    &command_cp,
    &command_ps,
    &command_logs,
    &command_stop,
    &command_rm,
    &command_diff,
    &command_apply,
    &command_sync,
    &command_pause,
    &command_fork,
    &command_snapshot_create,
    &command_snapshot_ls,
    &command_snapshot_rm,
    &command_mcp,
    &command_serve,
    &command_profile_ls,
    &command_profile_show,
    &command_allow,
    &command_port_add,
    &command_port_rm,
    &command_port_ls,
    &command_policy_check,
    &command_policy_show,
    &command_policy_suggest,
    &command_events,
    &command_events_prune,
    &command_image_pull,
    &command_image_import,
    &command_image_ls,
    &command_image_rm,
    &command_volume_create,
    &command_volume_ls,
    &command_volume_rm,
    &command_kernel_update,
    &command_kernel_download,
    &command_kernel_show,
    &command_gate_serve,
    &command_gate_exec,
    &command_gate_check,
    &command_audit,
    &command_advisories_update,
    &command_advisories_import,
    &command_advisories_ls,
    &command_report,
    &command_quarantine,
    &command_release,
    &command_evidence_export,
    &command_evidence_verify,
    &command_fleet_run,
    &command_fleet_result,
    &command_fleet_status,
    &command_fleet_isolate,
    &command_fleet_restore,
    &command_fleet_agent,
    &command_fleet_task,
    &command_doctor,
};

int command_failed(const struct error *error, int status)
{
    say("%s", error->text);
    return status;
}

static bool is_in_group(const struct command *command, const char *group)
{
    return text_starts_with(command->name, group) && command->name[strlen(group)] == ' ';
}

static void print_overview(FILE *out, const char *group)
{
    fputs("Bulkhead runs untrusted code in a microVM whose packets never reach the host kernel.\n\n"
          "Usage: bulkhead COMMAND [OPTIONS]\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (!group || is_in_group(commands[i], group))
            fprintf(out, "  %-18s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nEach command explains itself with --help. `bulkhead --version` prints the version.\n",
          out);
}

static bool asks_for_help(const char *word)
{
    return text_equal(word, "--help") || text_equal(word, "-h") || text_equal(word, "help");
}

static const struct command *find(const char *group, const char *word)
{
    for (size_t i = 0; word && i < COUNT_OF(commands); i++)
        if (group ? is_in_group(commands[i], group) &&
                        text_equal(commands[i]->name + strlen(group) + 1, word)
                  : text_equal(commands[i]->name, word))
            return commands[i];
    return NULL;
}

static int dispatch(char **words)
{
    const struct command *command = words[0] ? find(words[0], words[1]) : NULL;
    if (command)
        return command->main(command, words + 2);
    if ((command = find(NULL, words[0])))
        return command->main(command, words + 1);
    bool is_group = false;
    for (size_t i = 0; words[0] && i < COUNT_OF(commands); i++)
        is_group |= is_in_group(commands[i], words[0]);
    const char *last = words[is_group];
    if (!last || asks_for_help(last)) {
        print_overview(last ? stdout : stderr, is_group ? words[0] : NULL);
        return last ? 0 : EXIT_OWN_FAILURE;
    }
    if (text_equal(last, "--version"))
        return puts("bulkhead " BULKHEAD_VERSION) < 0;
    char name[80];
    text_format(name, sizeof name, "%s%s%s", is_group ? words[0] : "", is_group ? " " : "", last);
    struct nearest nearest = {.word = name};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        nearest_consider(&nearest, commands[i]->name);
    /* The mistake may be in the name of a group. */
    if (!nearest.best && !is_group && words[1]) {
        text_format(name, sizeof name, "%s %s", words[0], words[1]);
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            nearest_consider(&nearest, commands[i]->name);
    }
    if (nearest.best)
        say("unknown command '%s'; did you mean '%s'?", name, nearest.best);
    else
        say("unknown command '%s'; `bulkhead --help` lists them", is_group ? name : last);
    return EXIT_OWN_FAILURE;
}

int main(int argc, char **argv)
{
    /* A closed standard descriptor would be reused, and a guest's output would go to that file. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return EXIT_OWN_FAILURE;
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, children cannot be waited for */
    signal(SIGXFSZ, SIG_IGN);
    int status = dispatch(argv + (argc > 0));
    if ((fflush(stdout) == 0 && !ferror(stdout)) || status == EXIT_OWN_FAILURE)
        return status;
    struct error error;
    error_set_errno(&error, "cannot write the output");
    return command_failed(&error, EXIT_OWN_FAILURE);
}
