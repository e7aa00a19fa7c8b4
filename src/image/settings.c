#include "image/settings.h"

#include "unpacker/flatten.h"

#define USER_SIZE sizeof((struct image *)NULL)->user

static bool is_user(const char *text)
{
    size_t length = strlen(text), step = 1;
    for (size_t at = 0; at < length && step > 0; at += step)
        step = utf8_printable((const uint8_t *)text + at, length - at);
    return step > 0 && length < USER_SIZE;
}

static bool is_variable(const char *text)
{
    return text && text[0] != '=' && strchr(text, '=');
}

static bool take_setting(json_t *record, const char *text)
{
    if (text_starts_with(text, SETTING_WORKDIR))
        return strlen(text) < PATH_MAX &&
               json_object_set_new(record, "workdir",
                                   json_string(text + strlen(SETTING_WORKDIR))) == 0;
    if (text_starts_with(text, SETTING_ENTRYPOINT))
        return json_array_append_new(value_at(record, "entrypoint"),
                                     json_string(text + strlen(SETTING_ENTRYPOINT))) == 0;
    if (text_starts_with(text, SETTING_CMD))
        return json_array_append_new(value_at(record, "cmd"),
                                     json_string(text + strlen(SETTING_CMD))) == 0;
    return is_variable(text) &&
           json_array_append_new(value_at(record, "env"), json_string(text)) == 0;
}

bool settings_to_record(const struct buffer *settings, json_t *record, struct error *error)
{
    const char *user = settings->length ? (const char *)buffer_bytes(settings) : "";
    if ((settings->length && user[settings->length - 1] != '\0') || !is_user(user))
        return fail(error, "its User is not up to %zu printable bytes; build the image again",
                    USER_SIZE - 1);
    json_object_update_new(record,
                           json_pack("{s[] ss s[] s[]}", "env", "user", user, "entrypoint", "cmd"));
    for (size_t at = strlen(user) + 1; at < settings->length; at += strlen(user + at) + 1)
        if (!take_setting(record, user + at))
            return fail(error, "its Env is not NAME=VALUE in UTF-8, or its WorkingDir is too long; "
                               "build the image again");
    return true;
}

static void read_words(const json_t *array, struct strings *words)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        strings_add(words, text_in(array, i));
}

bool settings_from_record(const json_t *record, struct image *image)
{
    const json_t *env = json_object_get(record, "env");
    const char *user = json_string_value(json_object_get(record, "user"));
    for (size_t i = 0; i < json_array_size(env); i++) {
        const char *variable = json_string_value(json_array_get(env, i));
        if (!is_variable(variable))
            return false;
        strings_add(&image->env, variable);
    }
    read_words(value_at(record, "entrypoint"), &image->entrypoint);
    read_words(value_at(record, "cmd"), &image->cmd);
    text_format(image->workdir, sizeof image->workdir, "%s", text_at(record, "workdir"));
    text_format(image->made_from, sizeof image->made_from, "%s", text_at(record, "made_from"));
    return !user || (is_user(user) && text_format(image->user, sizeof image->user, "%s", user));
}

static void add_settings(struct buffer *settings, const char *tag, const struct strings *values)
{
    for (size_t i = 0; i < values->count; i++) {
        buffer_append(settings, tag, strlen(tag));
        buffer_append(settings, values->items[i], strlen(values->items[i]) + 1);
    }
}

void settings_of_image(const struct image *image, struct buffer *settings)
{
    const struct strings workdir = {(char *[]){(char *)image->workdir}, image->workdir[0] != '\0'};
    buffer_append(settings, image->user, strlen(image->user) + 1);
    add_settings(settings, "", &image->env);
    add_settings(settings, SETTING_ENTRYPOINT, &image->entrypoint);
    add_settings(settings, SETTING_CMD, &image->cmd);
    add_settings(settings, SETTING_WORKDIR, &workdir);
}
