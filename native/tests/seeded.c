/* seeded COUNT: runs that many random cases, and prints the digest of their results. */
#include "cases.h"

int main(int argc, char **argv) {
    CHECK(argc == 2);
    uint64_t state = 1;
    for (long left = atol(argv[1]); left > 0; left--) {
        uint8_t bytes[128];
        for (size_t i = 0; i < sizeof bytes; i++) {
            state = state * 2862933555777941757u + 3037000493u;
            bytes[i] = (uint8_t)(state >> 56);
        }
        LLVMFuzzerTestOneInput(bytes, sizeof bytes);
    }
    printf("%016llx\n", (unsigned long long)digest);
    return 0;
}
