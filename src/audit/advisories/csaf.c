/* Red Hat's CSAF VEX. Products are known by their CPE and purl, which both of its layouts have,
 * and not by the spelling of their ids, which changed. */
#include <ctype.h>

#include "audit/advisories/import.h"

struct kernel_product {
    char release[16], package[16], version[128];
    bool main_line; /* and not a stream of extended support */
};

static void index_products(json_t *products, const json_t *branches)
{
    size_t index;
    const json_t *branch;
    json_array_foreach (branches, index, branch) {
        json_t *product = value_at(branch, "product");
        if (product)
            json_object_set(products, text_at(product, "product_id"), product);
        index_products(products, value_at(branch, "branches"));
    }
}

static bool read_component(const char *id, const char *purl, struct kernel_product *product)
{
    struct match parts;
    /* Qualifiers and a subpath may have slashes of their own. */
    const char *slash = memrchr(purl, '/', strcspn(purl, "?#"));
    const char *name = slash ? slash + 1 : *purl ? purl : id;
    /* Most of a document is about subpackages; they are passed over before a pattern is built. */
    if (!text_starts_with(name, "kernel") ||
        (name[6] == '-' && isalpha((unsigned char)name[7]) && !text_starts_with(name + 7, "rt")))
        return false;
    if (!text_matches(name,
                      *purl ? "^(kernel|kernel-rt)(@([0-9]+(:|%3A))?([^?#]+))?([?#].*)?$"
                            : "^(kernel|kernel-rt)(-([0-9]+(:))(.+))?(\\.[a-z][a-z0-9_]+)?$",
                      &parts))
        return false;
    char *last = strrchr(parts.group[5], '.');
    if (!*purl && last && !text_starts_with(last, ".el"))
        *last = '\0'; /* the architecture */
    SET_TEXT(product->package, parts.group[1]);
    SET_TEXT(product->version, parts.group[5]);
    return true;
}

static bool find_kernel(const json_t *products, const char *id, struct kernel_product *product)
{
    struct match cpe;
    const json_t *relation = json_object_get(products, id);
    const char *component = text_at(relation, "product_reference");
    const json_t *platform =
        json_object_get(products, text_at(relation, "relates_to_product_reference"));
    const char *name = text_at(platform, "product_identification_helper.cpe");
    product->main_line = strstr(name, ":enterprise_linux:") != NULL;
    return read_component(
               component,
               text_at(json_object_get(products, component), "product_identification_helper.purl"),
               product) &&
           text_matches(name, ":redhat:(enterprise_linux|rhel)[a-z0-9_]*:([0-9]+(\\.[0-9]+)?)",
                        &cpe) &&
           SET_TEXT(product->release, cpe.group[2]);
}

static const char *advisory_for(const json_t *flaw, const char *id)
{
    size_t index;
    const json_t *remedy;
    json_array_foreach (value_at(flaw, "remediations"), index, remedy)
        if (text_equal(text_at(remedy, "category"), "vendor_fix") &&
            has_word(value_at(remedy, "product_ids"), id))
            return path_last(text_at(remedy, "url"));
    return "";
}

static void read_status(json_t *record, const json_t *products, const json_t *flaw,
                        const char *list, const char *status)
{
    AUTO_JSON json_t *seen = json_object();
    const json_t *ids = json_object_get(value_at(flaw, "product_status"), list);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        struct kernel_product product;
        char key[sizeof product + 3];
        /* A build that is "not affected" in one repository is the fix in another. */
        if (!find_kernel(products, text_in(ids, i), &product) ||
            (text_equal(status, "fixed") && !*product.version) ||
            (text_equal(status, "not-affected") && *product.version))
            continue;
        text_format(key, sizeof key, "%s %s %s", product.release, product.package, product.version);
        if (json_object_get(seen, key))
            continue;
        json_object_set_new(seen, key, json_true());
        json_t *statement =
            record_add_statement(record, product.release, product.package, status,
                                 text_equal(status, "fixed") ? product.version : "");
        put_text(statement, "advisory", advisory_for(flaw, text_in(ids, i)));
        if (product.main_line)
            json_object_set_new(statement, "main_line", json_true());
    }
}

bool read_csaf(struct import *import, const json_t *document, struct error *error)
{
    AUTO_JSON json_t *products = json_object();
    size_t index;
    json_t *each;
    index_products(products, value_at(document, "product_tree.branches"));
    json_array_foreach (value_at(document, "product_tree.full_product_names"), index, each)
        json_object_set(products, text_at(each, "product_id"), each);
    json_array_foreach (value_at(document, "product_tree.relationships"), index, each)
        json_object_set(products, text_at(each, "full_product_name.product_id"), each);
    json_array_foreach (value_at(document, "vulnerabilities"), index, each) {
        const char *id = text_at(document, "document.tracking.id");
        if (!value_at(each, "cve"))
            continue;
        AUTO_JSON json_t *record =
            record_new(import, text_at(each, "cve"), "rhel", is_cve_id(id) ? "Red Hat's VEX" : id,
                       text_at(document, "document.tracking.current_release_date"));
        read_status(record, products, each, "fixed", "fixed");
        read_status(record, products, each, "first_fixed", "fixed");
        read_status(record, products, each, "known_affected", "affected");
        read_status(record, products, each, "known_not_affected", "not-affected");
        read_status(record, products, each, "under_investigation", "unknown");
        put_text(record, "title", text_at(each, "title"));
        record_add_severity(
            record, "Red Hat", text_at(document, "document.aggregate_severity.text"),
            value_at(json_array_get(value_at(each, "scores"), 0), "cvss_v3.baseScore"));
        if (!(value_at(record, "statements") ? record_keep : record_take_back)(import, record,
                                                                               error))
            return false;
    }
    return true;
}
