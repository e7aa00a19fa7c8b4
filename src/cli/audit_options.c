#include "cli/audit_options.h"

#include <ctype.h>

#include "audit/advisories/import.h"

bool add_cve(void *field, const char *value, struct error *error)
{
    AUTO_FREE char *copy = copy_string(value);
    char *rest = copy;
    for (char *at = copy; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    for (char *id; (id = strsep(&rest, ","));) {
        if (!is_cve_id(text_trim(id)))
            return fail(error, "'%.40s' is not of the form CVE-2024-41090", id);
        strings_sort(field);
        if (!strings_sorted_contain(field, id))
            strings_add(field, id);
    }
    return true;
}

bool set_date(void *field, const char *value, struct error *error)
{
    return date_parse(value, field, error);
}
