/* bulkhead-download LABEL URL PATH SIZE-MAX: keeps libcurl, which is slow to load, out of
 * `bulkhead`. Its exit status is the outcome, and standard output has the reason for a failure. */
#include <signal.h>
#include <stdio.h>

#include "base/download.h"
#include "base/text.h"

int main(int argc, char **argv)
{
    struct error error = {.text = "this program is run by `bulkhead`"};
    uint64_t size_max;
    signal(SIGPIPE, SIG_IGN);
    if (argc == 5 && text_to_number(argv[4], strlen(argv[4]), INT64_MAX, &size_max)) {
        struct download file = {
            .label = argv[1], .url = argv[2], .path = argv[3], .size_max = size_max};
        if (download(&file, &error))
            return (int)file.outcome;
    }
    puts(error.text);
    return DOWNLOAD_FAILED;
}
