/* Builds a template: its steps run in a sandbox of their own, of which a snapshot is then taken. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/templates.h"
#include "base/units.h"
#include "operations/operations.h"

#define BUILD_MAX_MS (2 * 60 * 60 * 1000)
#define READY_MAX_MS (10 * 60 * 1000)
#define LOG_MAX (16 * MIB)

/* As the SDK's commands are run, but also where there is no bash. */
#define LOGIN_SHELL "exec \"$(command -v bash || echo /bin/sh)\" -l -c \"$1\""
#define MAKE_WORKDIR "[ -d \"$1\" ] || { mkdir -p \"$1\" && chown \"$2:\" \"$1\"; }"
#define MAKE_USER "id \"$1\" >/dev/null 2>&1 || useradd -m \"$1\" || adduser -D \"$1\""

enum {
    LINE_MAX_BYTES = 8 * KIB
};

struct builder {
    json_t *template;
    struct sandbox sandbox;
    int log;
};

struct command {
    const struct builder *builder;
    const char *script, *user; /* for /bin/sh, with `arguments` */
    const char *arguments[6];
    int input; /* 0 for none */
    bool is_detached;
    struct buffer *captured; /* gets what it prints, in place of the log */
};

static void write_log(const struct builder *builder, const char *text)
{
    AUTO_BUFFER struct buffer line = {0};
    AUTO_JSON json_t *entry = json_pack("{ss ss so}", "timestamp", format_now().text, "level",
                                        "info", "message", json_text(text));
    json_serialise(entry, false, &line);
    if (lseek(builder->log, 0, SEEK_END) < (off_t)LOG_MAX)
        (void)!write_all(builder->log, buffer_bytes(&line), line.length);
}

static const char *user_of(const struct builder *builder, const char *named)
{
    const char *current = text_at(builder->template, "user");
    return *named ? named : *current ? current : "user";
}

static int execute(const void *context)
{
    static struct session_plan plan;
    const struct command *command = context;
    const json_t *template = command->builder->template, *value;
    const char *name, *workdir = text_at(template, "workdir");
    struct job *job = &plan.job;
    strings_add(&job->argv, "/bin/sh");
    strings_add(&job->argv, "-c");
    strings_add_format(&job->argv, "cd %s 2>/dev/null; %s", *workdir ? "\"$0\"" : "",
                       command->script);
    strings_add(&job->argv, *workdir ? workdir : "sh");
    for (const char *const *each = command->arguments; *each; each++)
        strings_add(&job->argv, *each);
    json_object_foreach (value_at(template, "env"), name, value)
        strings_add_format(&job->env, "%s=%s", name, text_of(value));
    text_format(job->user, sizeof job->user, "%s", command->user);
    job->has_stdin = command->input > 0;
    job->is_detached = command->is_detached;
    return operation_exec(text_at(command->builder->sandbox.entry, "id"), &plan,
                          &(struct outcome){0});
}

static void take_output(const struct command *command, int fd)
{
    AUTO_BUFFER struct buffer unsaid = {0};
    for (ssize_t count = 1; count > 0;) {
        count = read(fd, buffer_reserve(&unsaid, LINE_MAX_BYTES), LINE_MAX_BYTES);
        unsaid.length += (size_t)MAX(count, 0);
        while (unsaid.length > 0) {
            char *line = buffer_text(&unsaid), *end = memchr(line, '\n', unsaid.length);
            size_t length = end ? (size_t)(end - line) + 1 : unsaid.length;
            if (!end && count > 0 && length < LINE_MAX_BYTES)
                break;
            if (command->captured && command->captured->length < MIB)
                buffer_append(command->captured, line, length);
            line[end ? length - 1 : length] = '\0';
            if (!command->captured)
                write_log(command->builder, line);
            buffer_consume(&unsaid, length);
        }
    }
}

static bool run(struct command command, struct error *error)
{
    AUTO_CLOSE int read_end = -1, write_end = -1;
    struct child child;
    if (!make_pipe(&read_end, &write_end))
        return fail_errno(error, "cannot make a pipe");
    const struct spawn spawn = {
        .argv = (const char *[]){"a step", NULL},
        .fds = (int[]){command.input > 0 ? command.input : -1, write_end, write_end},
        .fd_count = 3,
        .run = execute,
        .context = &command};
    if (!child_spawn(&spawn, &child, error))
        return false;
    close_fd(&write_end);
    take_output(&command, read_end);
    return child_wait(&child) || fail(error, "exit status %d", WEXITSTATUS(child.status));
}

static bool copy_files(const struct builder *builder, const json_t *step, struct error *error)
{
    const json_t *words = value_at(step, "args");
    const char *hash = text_at(step, "filesHash");
    char suffix[80], path[PATH_MAX];
    text_format(suffix, sizeof suffix, ".%.*s", (int)strspn(hash, "0123456789abcdef"), hash);
    AUTO_CLOSE int tar =
        ledger_path(LEDGER_TEMPLATES, text_at(builder->template, "id"), suffix, path, error)
            ? open(path, O_RDONLY | O_CLOEXEC)
            : -1;
    if (tar < 0)
        return fail(error, "its files were not uploaded");
    return run((struct command){builder,
                                guest_program("copy"),
                                "root",
                                {text_in(words, 0), text_in(words, 1),
                                 user_of(builder, text_in(words, 2)), text_in(words, 3)},
                                .input = tar},
               error);
}

/* A value may name other variables, as in PATH=/opt/bin:$PATH. The guest's shell knows them. */
static bool set_variables(struct builder *builder, const json_t *words, struct error *error)
{
    for (size_t i = 0; i + 1 < json_array_size(words); i += 2) {
        AUTO_BUFFER struct buffer value = {0};
        const char *name = text_in(words, i), *text = text_in(words, i + 1);
        if (!*name || strchr(name, '='))
            return fail(error, "'%.100s' is not the name of a variable", name);
        if (strchr(text, '$') &&
            !run(
                (struct command){
                    builder,
                    "eval \"printf %s \\\"$(printf %s \"$1\" | sed 's/[\"`]/\\\\&/g')\\\"\"",
                    user_of(builder, ""),
                    {text},
                    .captured = &value},
                error))
            return false;
        json_object_set_new(value_at(builder->template, "env"), name,
                            json_text(strchr(text, '$') ? buffer_text(&value) : text));
    }
    return true;
}

static bool set_workdir(struct builder *builder, const char *path, struct error *error)
{
    const char *current = text_at(builder->template, "workdir");
    AUTO_JSON json_t *whole =
        json_sprintf("%s%s%s", *path == '/' ? "" : current, *path == '/' ? "" : "/", path);
    return run((struct command){builder, MAKE_WORKDIR, "root",
                                .arguments = {text_of(whole), user_of(builder, "")}},
               error) &&
           json_object_set(builder->template, "workdir", whole) == 0;
}

static bool take_step(struct builder *builder, const json_t *step, struct error *error)
{
    const char *type = text_at(step, "type");
    const json_t *words = value_at(step, "args");
    const char *first = text_in(words, 0);
    if (text_equal(type, "RUN"))
        return run((struct command){builder, LOGIN_SHELL, user_of(builder, text_in(words, 1)),
                                    .arguments = {first}},
                   error);
    if (text_equal(type, "COPY"))
        return copy_files(builder, step, error);
    if (text_equal(type, "ENV"))
        return set_variables(builder, words, error);
    if (text_equal(type, "WORKDIR"))
        return set_workdir(builder, first, error);
    if (!text_equal(type, "USER"))
        return fail(error, "Bulkhead does not know that kind of step");
    return run((struct command){builder, MAKE_USER, "root", .arguments = {first}}, error) &&
           json_object_set_new(builder->template, "user", json_string(first)) == 0;
}

static bool start_program(const struct builder *builder, const json_t *plan, struct error *error)
{
    const char *start = text_at(plan, "startCmd"), *ready = text_at(plan, "readyCmd");
    const char *user = user_of(builder, "");
    if (*start &&
        !run((struct command){builder, LOGIN_SHELL, user, {start}, .is_detached = true}, error))
        return fail_within(error, "the start command");
    for (uint64_t end = monotonic_ms() + READY_MAX_MS; *ready; usleep(500 * 1000)) {
        if (run((struct command){builder, LOGIN_SHELL, user, .arguments = {ready}}, error))
            break;
        if (monotonic_ms() > end || !sandbox_runs(&builder->sandbox))
            return fail_within(error, "the ready command did not succeed in 10 minutes");
    }
    return true;
}

static bool begin(struct builder *builder, const struct server *server, const json_t *plan,
                  struct error *error)
{
    AUTO_EGRESS struct egress egress = {0};
    AUTO_JSON json_t *more = json_pack("{sb}", "is_builder", true);
    const char *base = text_at(plan, "fromTemplate");
    if (json_object_size(value_at(plan, "fromImageRegistry")))
        return fail(error, "a registry's login is not served; the operator pulls such an image");
    AUTO_JSON json_t *origin =
        *base ? template_origin(server, base, error)
              : template_image_origin(server, text_at(plan, "fromImage"), error);
    if (!origin || !egress_translate(NULL, false, &egress, error))
        return false;
    if (!value_at(origin, "snapshot"))
        sandbox_inherit(builder->template, origin);
    sandbox_inherit(origin, builder->template);
    json_object_set(builder->template, "env", value_at(origin, "env"));
    bool has_begun =
        sandbox_create(&builder->sandbox, server, origin, more, &egress, BUILD_MAX_MS, error);
    ledger_unlock(text_at(builder->sandbox.entry, "id"));
    return has_begun;
}

static bool build(struct builder *builder, const struct server *server, const json_t *plan,
                  struct error *error)
{
    const json_t *steps = value_at(plan, "steps"), *step;
    size_t index;
    json_object_set_new(builder->template, "step", json_string("base"));
    if (!begin(builder, server, plan, error))
        return false;
    json_array_foreach (steps, index, step) {
        struct error title;
        error_set(&title, "[%zu/%zu] %s %s", index + 1, json_array_size(steps),
                  text_at(step, "type"), text_in(value_at(step, "args"), 0));
        write_log(builder, title.text);
        json_object_set_new(builder->template, "step", json_sprintf("%zu", index + 1));
        if (!take_step(builder, step, error))
            return fail_within(error, "%.300s", title.text);
    }
    json_object_set_new(builder->template, "step", json_string("finalize"));
    return start_program(builder, plan, error) &&
           operation_create_snapshot(text_at(builder->sandbox.entry, "id"),
                                     text_at(builder->template, "id"), error);
}

void builder_run(const struct server *server, json_t *template, const json_t *plan)
{
    char path[PATH_MAX];
    struct error error, ignored;
    struct builder builder = {.template = template, .log = -1};
    if (ledger_path(LEDGER_TEMPLATES, text_at(template, "id"), ".log", path, &error))
        builder.log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    bool is_built = build(&builder, server, plan, &error);
    if (builder.sandbox.entry)
        (void)!sandbox_kill(text_at(builder.sandbox.entry, "id"), &ignored);
    if (is_built && template_publish(template, &error))
        return;
    json_object_update_new(
        template, json_pack("{ss so}", "status", "error", "reason", json_text(error.text)));
    (void)!ledger_write(LEDGER_TEMPLATES, template, &ignored);
}
