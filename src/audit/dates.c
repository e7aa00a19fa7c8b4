#include "audit/dates.h"

#include "audit/values.h"

enum {
    DAY_SECONDS = 24 * 3600,
    YEAR_MIN = 1990 - 1900,
    YEAR_MAX = 2200 - 1900,
    SPREADSHEET_EPOCH = 25569 /* 1970-01-01, as spreadsheets number days */
};

struct date date_of(time_t moment)
{
    struct date date = {""};
    struct tm parts;
    if (!gmtime_r(&moment, &parts) || !strftime(date.text, sizeof date.text, "%F", &parts))
        date.text[0] = '\0';
    return date;
}

/* -1 unless it is a real day, followed by nothing or by a time. */
static time_t read_as(const char *text, const char *format)
{
    struct tm parts = {0};
    const char *rest = strptime(text, format, &parts);
    if (!rest || !strchr("T ", *rest) || parts.tm_year < YEAR_MIN || parts.tm_year > YEAR_MAX)
        return -1;
    int day = parts.tm_mday;
    time_t moment = timegm(&parts);
    return parts.tm_mday == day ? moment : -1;
}

struct date date_from_timestamp(const char *timestamp)
{
    time_t moment = read_as(timestamp, "%Y-%m-%d");
    return moment < 0 ? (struct date){""} : date_of(moment);
}

bool date_parse(const char *text, struct date *date, struct error *error)
{
    static const char *const formats[] = {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y",
                                          "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y",
                                          "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y",
                                          "%b %d %Y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%y"};
    uint64_t serial;
    time_t found = -1;
    if (strlen(text) == 5 && text_to_number(text, 5, 99999, &serial) && serial > 36525)
        found = (time_t)(serial - SPREADSHEET_EPOCH) * DAY_SECONDS;
    if (strlen(text) == 8 && strspn(text, "0123456789") == 8)
        found = read_as(text, "%Y%m%d");
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        time_t moment = read_as(text, formats[i]);
        if (moment >= 0 && found >= 0 && moment != found)
            return fail(error, "the date '%.40s' could be %s or %s; write it as YYYY-MM-DD", text,
                        date_of(found).text, date_of(moment).text);
        found = MAX(found, moment);
    }
    if (found < 0)
        return fail(error, "'%.40s' is not a date; write it as YYYY-MM-DD", text);
    *date = date_of(found);
    return true;
}

long days_between(const char *earlier, const char *later)
{
    return (read_as(later, "%Y-%m-%d") - read_as(earlier, "%Y-%m-%d")) / DAY_SECONDS;
}
