/* A profile's lines. Written out plainly, those that were read read the same. */
#include "operations/profile.h"

#include "base/text_file.h"
#include "fuzz.h"
#include "operations/run_options.h"
#include "workspace/credentials.h"

static void append(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

/* Those that would read this machine's files are left out. */
static void apply(const json_t *lines)
{
    AUTO_FREE struct specification *specification = allocate(1, sizeof *specification);
    struct error ignored;
    bool is_taken = true;
    for (size_t i = 0; is_taken && i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        const struct run_option *option = run_option_find(text_at(line, "option"), FOR_RUN);
        const char *value = specification_keep_text(specification, text_at(line, "value"));
        if (option && !text_equal(option->spec.name, "policy"))
            is_taken = option_apply(&option->spec, specification, value, &ignored);
    }
    specification_free(specification);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_PROFILE struct profile given = {0}, plain = {0};
    struct error error;
    buffer_append(&given.text, data, size);
    credentials_are_in(buffer_text(&given.text), size, (const char *[]){NULL});
    if (!text_decode(&given.text, &error) || !text_decode_legacy(&given.text, &error))
        return 0;
    AUTO_JSON json_t *lines = profile_parse(&given, &error);
    if (!lines)
        return 0;
    for (size_t i = 0; i < json_array_size(lines); i++) {
        json_t *line = json_array_get(lines, i);
        json_object_set_new(line, "line", json_integer((json_int_t)i + 1));
        append(&plain.text, text_at(line, "option"));
        append(&plain.text, " ");
        append(&plain.text, text_at(line, "value"));
        append(&plain.text, "\n");
    }
    AUTO_JSON json_t *again = profile_parse(&plain, &error);
    INVARIANT(json_equal(lines, again));
    apply(lines);
    return 0;
}
