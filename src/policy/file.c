#include "policy/file.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/text_file.h"
#include "policy/presets.h"

enum {
    LINE_SIZE = 2 * RULE_TEXT_MAX
};

/* Where the lines of a file or a preset go. */
struct source {
    struct policy *policy;
    const char *name;
    bool is_preset, denies_all;
};

static bool add_lines(const struct source *source, const char *text, size_t length,
                      struct error *error);

static char *trim(char *text)
{
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t\f\v");
}

bool policy_add(struct policy *policy, const char *text, bool deny, const char *origin,
                struct error *error)
{
    AUTO_FREE char *copy = copy_string(text);
    const char *word = trim(copy);
    struct rule rule;
    if (*word == '@' && !strchr(word, ':') && strcasecmp(word, "@public") != 0) {
        const struct preset *preset = preset_find(word, error);
        return preset && add_lines(&(struct source){policy, preset->name, true, deny}, preset->text,
                                   strlen(preset->text), error);
    }
    if (!rule_parse(word, deny, &rule, error))
        return false;
    text_format(rule.origin, sizeof rule.origin, "%s", origin);
    return policy_add_rule(policy, &rule, error);
}

/* What editors and web pages put in place of plain spaces and quotes, or hide in a line. */
static const struct {
    const char *written, *meant;
} lookalikes[] = {{"\u00a0", " "},  {"\u202f", " "}, {"\u3000", " "}, {"\ufeff", ""},
                  {"\u200b", ""},   {"\u2018", "'"}, {"\u2019", "'"}, {"\u201c", "\""},
                  {"\u201d", "\""}, {"\x1a", ""}};

/* Without its comment, and with single spaces. False if it does not fit. */
static bool tidy(const char *at, const char *end, char line[LINE_SIZE])
{
    size_t length = 0;
    while (at < end && *at != '#' && length < LINE_SIZE - 1) {
        char next = (char)(*at == '\t' ? ' ' : *at);
        size_t width = 1;
        for (size_t i = 0; i < COUNT_OF(lookalikes); i++) {
            size_t size = strlen(lookalikes[i].written);
            if (size <= (size_t)(end - at) && memcmp(at, lookalikes[i].written, size) == 0) {
                next = lookalikes[i].meant[0];
                width = size;
            }
        }
        if (next && !(next == ' ' && (length == 0 || line[length - 1] == ' ')))
            line[length++] = next;
        at += width;
    }
    line[length] = '\0';
    return length < LINE_SIZE - 1;
}

/* A rule is often pasted from a command line. */
static char *unquote(char *text)
{
    size_t length = strlen(text);
    if (length < 2 || !strchr("'\"", *text) || text[length - 1] != *text)
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

static bool add_line(const struct source *source, char *line, size_t number, struct error *error)
{
    char origin[RULE_ORIGIN_MAX];
    char *rest = trim(line);
    const char *verb = strsep(&rest, " ");
    bool deny = strcasecmp(verb, "deny") == 0;
    if (!*verb)
        return true;
    if (strcasecmp(verb, "version") == 0)
        return (rest && text_equal(rest, "1")) ||
               fail(error, "this Bulkhead reads version 1 of the format; upgrade it");
    if (!deny && strcasecmp(verb, "allow") != 0)
        return fail(error, "it begins with '%.80s'; write 'allow RULE', 'deny RULE' or '# comment'",
                    verb);
    if (!rest)
        return fail(error, "'%s' needs a rule after it, as in '%s example.com'", verb, verb);
    if (source->is_preset)
        text_format(origin, sizeof origin, "%s", source->name);
    else
        text_format(origin, sizeof origin, "%.100s:%zu", path_last(source->name), number);
    return policy_add(source->policy, unquote(rest), deny || source->denies_all, origin, error);
}

static bool add_lines(const struct source *source, const char *text, size_t length,
                      struct error *error)
{
    const char *end = text + length;
    for (size_t number = 1; text < end; number++) {
        char line[LINE_SIZE];
        const char *stop = text;
        while (stop < end && *stop != '\n' && *stop != '\r')
            stop++;
        if (memchr(text, 0, (size_t)(stop - text)))
            return fail(error, "%s:%zu: it is not text; save it as UTF-8", source->name, number);
        if (!tidy(text, stop, line))
            return fail(error, "%s:%zu: a rule has at most %d bytes; write one a line",
                        source->name, number, RULE_TEXT_MAX - 1);
        if (!add_line(source, line, number, error))
            return fail(error, "%s:%zu: %s", source->name, number, error->text);
        text = MIN(stop + 1 + (end - stop >= 2 && stop[0] == '\r' && stop[1] == '\n'), end);
    }
    return true;
}

bool policy_add_text(struct policy *policy, const char *text, size_t length, const char *path,
                     struct error *error)
{
    return add_lines(&(struct source){.policy = policy, .name = path}, text, length, error);
}

bool policy_add_file(struct policy *policy, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    return text_file_read(path, POLICY_FILE_MAX, &text, error) &&
           (text_decode_legacy(&text, error) || fail(error, "%s: %s", path, error->text)) &&
           policy_add_text(policy, buffer_text(&text), text.length, path, error);
}

static bool add_ceiling(struct policy *policy, const char *path, struct error *error)
{
    return policy_add_file(policy_add_ceiling(policy, path), path, error) ||
           fail(error, "nothing runs until the policy ceiling is usable: %s", error->text);
}

bool policy_add_ceilings(struct policy *policy, struct error *error)
{
    struct stat status;
    const char *further = getenv("BULKHEAD_CEILING"), *vpn = getenv(FAKE_IP_VARIABLE);
    policy->is_behind_fake_ips = vpn && text_equal(vpn, "1");
    if (vpn && *vpn && !policy->is_behind_fake_ips && !text_equal(vpn, "0"))
        return fail(error, FAKE_IP_VARIABLE " must be 1 or 0");
    bool is_absent = lstat(SYSTEM_CEILING, &status) < 0 && errno == ENOENT;
    return (is_absent || add_ceiling(policy, SYSTEM_CEILING, error)) &&
           (!further || !*further || add_ceiling(policy, further, error));
}

static void put_line(struct buffer *out, const char *start, const char *text)
{
    char escaped[4 * RULE_TEXT_MAX];
    buffer_append(out, start, strlen(start));
    buffer_append(out, escaped, text_escape(escaped, sizeof escaped, text, strlen(text)));
    buffer_append(out, "\n", 1);
}

void policy_format(const struct policy *policy, struct buffer *out)
{
    static const char *const verbs[2][2] = {{"allow ", "deny "}, {"#   allow ", "#   deny "}};
    put_line(out, "version 1", "");
    for (const struct policy *each = policy; each; each = each->ceiling) {
        if (each != policy)
            put_line(out, "# within the ceiling ", each->path);
        for (size_t i = 0; i < each->count; i++)
            put_line(out, verbs[each != policy][each->rules[i]->deny], each->rules[i]->text);
    }
}
