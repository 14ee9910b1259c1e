/* The importer of PyTorch's traces. An input is the file: JSON, plain or gzipped. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    import_and_view(data, size);
    return 0;
}
