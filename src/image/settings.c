#include "image/settings.h"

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

bool settings_to_record(const struct buffer *settings, json_t *record, struct error *error)
{
    const char *user = settings->length ? (const char *)buffer_bytes(settings) : "";
    if ((settings->length && user[settings->length - 1] != '\0') || !is_user(user))
        return fail(error, "its User is not up to %zu printable bytes; build the image again",
                    USER_SIZE - 1);
    AUTO_JSON json_t *env = json_array();
    for (size_t at = strlen(user) + 1; at < settings->length; at += strlen(user + at) + 1)
        if (!is_variable(user + at) || json_array_append_new(env, json_string(user + at)) < 0)
            return fail(error, "its Env is not NAME=VALUE in UTF-8; build the image again");
    json_object_set(record, "env", env);
    json_object_set_new(record, "user", json_string(user));
    return true;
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
    return !user || (is_user(user) && text_format(image->user, sizeof image->user, "%s", user));
}

void settings_of_image(const struct image *image, struct buffer *settings)
{
    buffer_append(settings, image->user, strlen(image->user) + 1);
    for (size_t i = 0; i < image->env.count; i++)
        buffer_append(settings, image->env.items[i], strlen(image->env.items[i]) + 1);
}
