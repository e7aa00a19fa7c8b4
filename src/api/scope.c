#include "api/scope.h"

#include "base/text.h"

void scope_of_allocation(const char *allocation, char scope[SCOPE_SIZE])
{
    size_t length = 0;
    for (; *allocation && length < SCOPE_SIZE - 1; allocation++)
        if (*allocation != '-')
            scope[length++] = *allocation;
    scope[length] = '\0';
}

bool scope_of_id(const char *id, char scope[SCOPE_SIZE])
{
    const size_t digits = SCOPE_SIZE - 1 + 2 * ID_RANDOM_BYTES;
    if ((*id != 'i' && *id != 't') || strspn(id + 1, "0123456789abcdef") != digits ||
        id[1 + digits])
        return false;
    text_format(scope, SCOPE_SIZE, "%s", id + 1);
    return true;
}

bool id_is_in_scope(const char *id, const char *scope)
{
    char own[SCOPE_SIZE];
    return scope_of_id(id, own) && text_equal(own, scope);
}
