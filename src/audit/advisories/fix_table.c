#include "audit/advisories/fix_table.h"

#include "audit/embedded.h"

/* A column serves each package that is built from the same line of versions. */
static void add_statements(json_t *record, const json_t *table, size_t column, const char *fixed)
{
    size_t index;
    const json_t *place;
    json_array_foreach (json_array_get(value_at(table, "columns"), column), index, place)
        json_array_append_new(list_at(record, "statements"),
                              json_pack("{sO sO sO sO ss ss+}", "vendor", value_at(table, "vendor"),
                                        "advisory", value_at(table, "advisory"), "release",
                                        value_at(place, "release"), "package",
                                        value_at(place, "package"), "status", "fixed", "fixed",
                                        fixed, text_at(place, "suffix")));
}

static json_t *record_of(const json_t *table, json_t *group, const json_t *row)
{
    json_t *record = json_copy(group);
    json_object_del(record, "fixes");
    put_text(record, "document", "Bulkhead's own data");
    put_text(record, "date", text_at(table, "date"));
    for (size_t i = 1; i < json_array_size(row); i++)
        if (*text_in(row, i))
            add_statements(record, table, i - 1, text_in(row, i));
    return record;
}

json_t *fix_table_records(void)
{
    AUTO_JSON json_t *table = json_loads((const char *)embedded_debian_fixes, 0, NULL);
    json_t *records = json_object(), *group;
    size_t index, at;
    const json_t *row;
    INVARIANT(table);
    json_array_foreach (value_at(table, "groups"), index, group)
        json_array_foreach (value_at(group, "fixes"), at, row)
            json_object_set_new(records, text_in(row, 0), record_of(table, group, row));
    return records;
}
