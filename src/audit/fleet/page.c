/* The report as one HTML file. What hosts said goes in only as data, which the script sets as
 * text; the page's policy lets nothing else run or load. */
#include "audit/embedded.h"
#include "audit/fleet/fleet.h"
#include "base/files.h"

static void append_text(struct buffer *page, const void *text)
{
    buffer_append(page, text, strlen(text));
}

/* Only a '<' could end the element that holds the data. */
static int append_data(const char *bytes, size_t length, void *page)
{
    for (const char *mark; (mark = memchr(bytes, '<', length));) {
        buffer_append(page, bytes, (size_t)(mark - bytes));
        append_text(page, "\\u003c");
        length -= (size_t)(mark - bytes) + 1;
        bytes = mark + 1;
    }
    buffer_append(page, bytes, length);
    return 0;
}

bool report_write_html(const json_t *report, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer page = {0};
    uint8_t random[16];
    char nonce[2 * sizeof random + 1];
    random_fill(random, sizeof random);
    text_hex(nonce, random, sizeof random);
    const char *rest = (const char *)embedded_report_html;
    for (const char *slot; (slot = strstr(rest, "{{")); rest = strstr(slot, "}}") + 2) {
        buffer_append(&page, rest, (size_t)(slot - rest));
        if (text_starts_with(slot, "{{data}}"))
            json_dump_callback(report, append_data, &page, JSON_COMPACT | JSON_ENSURE_ASCII);
        else if (text_starts_with(slot, "{{nonce}}"))
            append_text(&page, nonce);
        else
            append_text(&page, text_starts_with(slot, "{{style}}") ? embedded_report_css
                                                                   : embedded_report_js);
    }
    append_text(&page, rest);
    return replace_file(path, buffer_bytes(&page), page.length, error);
}
