#include "cli/fleet_helper.h"

#include <sys/mman.h>
#include <unistd.h>

#include "audit/values.h"
#include "base/home.h"

/* JSON cannot carry other bytes, and a command must not run with changed arguments. */
bool put_word(json_t *object, const char *key, const char *word, struct error *error)
{
    return !word || json_object_set_new(object, key, json_string(word)) == 0 ||
           fail(error, "'%.60s' is not UTF-8, and Nomad carries only text", word);
}

bool put_words(json_t *object, const char *key, char *const *words, struct error *error)
{
    for (; words && *words; words++)
        if (json_array_append_new(list_at(object, key), json_string(*words)) < 0)
            return fail(error, "'%.60s' is not UTF-8, and Nomad carries only text", *words);
    return true;
}

/* The settings go by descriptor, since others can read arguments. */
bool become_fleet_helper(const char *action, const json_t *settings, struct error *error)
{
    char program[PATH_MAX], descriptor[16];
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int fd = memfd_create("settings", 0);
    json_serialise(settings, false, &text);
    text_format(descriptor, sizeof descriptor, "%d", fd);
    if (!own_program("bulkhead-fleet", program, error))
        return false;
    if (write_all(fd, buffer_bytes(&text), text.length) && lseek(fd, 0, SEEK_SET) == 0)
        execl(program, program, action, descriptor, NULL);
    return fail_errno(error, "cannot run %s", program);
}
