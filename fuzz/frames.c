/* The frame core: the input as a record, and as the choices from which one is built. */
#include "frame_properties.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t record[BH_RECORD_MAX + 64];
    struct reader choices = reader_of(data, size);
    struct bh_config config;
    uint64_t notes;
    size_t length = frame_from_choices(&choices, &config, record);
    frame_check_properties(&config, record, length, &notes);
    frame_check_properties(&config, data, size, &notes);
    return 0;
}
