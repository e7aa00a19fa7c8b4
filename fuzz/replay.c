/* Gives a target the files named on the command line, so that the corpus runs without libFuzzer. */
#include <stdio.h>

#include "base/files.h"
#include "fuzz.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        AUTO_BUFFER struct buffer input = {0};
        struct error error;
        if (!read_file(argv[i], 16 * MIB, &input, &error)) {
            say("%s", error.text);
            return 1;
        }
        AUTO_FREE uint8_t *exact =
            memcpy(allocate(MAX(input.length, 1), 1), buffer_bytes(&input), input.length);
        LLVMFuzzerTestOneInput(exact, input.length);
    }
    printf("%d replayed\n", argc - 1);
    return 0;
}
