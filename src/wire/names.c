#include "wire/names.h"

#include "base/text.h"

enum {
    LABEL_MAX = 63
};

static bool is_number(const char *label)
{
    bool hex = text_starts_with(label, "0x");
    return !label[hex ? 2 + strspn(label + 2, "0123456789abcdef") : strspn(label, "0123456789")];
}

bool name_canonical(const char *text, char out[NAME_SIZE])
{
    size_t length = strlen(text), label_start = 0;
    if (length && text[length - 1] == '.')
        length--;
    if (length >= NAME_SIZE)
        return false;
    for (size_t i = 0; i < length; i++) {
        char c = text[i];
        if (c >= 'A' && c <= 'Z')
            c = (char)(c - 'A' + 'a');
        bool in_label = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
        if (c == '.' && i > label_start)
            label_start = i + 1;
        else if (!in_label || i - label_start >= LABEL_MAX)
            return false;
        out[i] = c;
    }
    out[length] = '\0';
    return length > label_start && !is_number(out + label_start);
}

const char *dns_type_name(uint16_t type)
{
    static const char *const names[] = {
        [DNS_TYPE_MX] = "MX", [DNS_TYPE_TXT] = "TXT", [DNS_TYPE_SRV] = "SRV"};
    return type < COUNT_OF(names) ? names[type] : NULL;
}
