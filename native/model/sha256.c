/* SHA-256, as FIPS 180-4 defines it. */
#include "sha256.h"

/* The fractions of the cube roots of the first primes. */
static const uint32_t roots[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t turn(uint32_t x, int bits) { return x >> bits | x << (32 - bits); }

static void absorb(uint32_t state[8], const uint8_t *block) {
    uint32_t w[64], v[8];
    for (int i = 0; i < 16; i++, block += 4)
        w[i] = (uint32_t)block[0] << 24 | (uint32_t)(block[1] << 16 | block[2] << 8 | block[3]);
    for (int i = 16; i < 64; i++) {
        const uint32_t far = w[i - 15], near = w[i - 2];
        w[i] = w[i - 16] + (turn(far, 7) ^ turn(far, 18) ^ far >> 3) + w[i - 7] +
               (turn(near, 17) ^ turn(near, 19) ^ near >> 10);
    }
    memcpy(v, state, sizeof v);
    for (int i = 0; i < 64; i++) {
        const uint32_t a = v[0], e = v[4];
        const uint32_t first = v[7] + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) +
                               ((e & v[5]) ^ (~e & v[6])) + roots[i] + w[i];
        const uint32_t second =
            (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & v[1]) ^ (a & v[2]) ^ (v[1] & v[2]));
        v[7] = v[6], v[6] = v[5], v[5] = e, v[4] = v[3] + first;
        v[3] = v[2], v[2] = v[1], v[1] = a, v[0] = first + second;
    }
    for (int i = 0; i < 8; i++)
        state[i] += v[i];
}

/* The fractions of their square roots. */
#define FIRST_STATE                                                                                \
    {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19}

/* `tail` holds the last size % 64 bytes. */
static void finish(uint32_t state[8], const uint8_t *tail, uint64_t size, char digest[65]) {
    uint8_t block[128] = {0};
    const size_t rest = (size_t)(size % 64), end = rest < 56 ? 64 : 128;
    memcpy(block, tail, rest);
    block[rest] = 0x80;
    for (size_t i = 0; i < 8; i++)
        block[end - 1 - i] = (uint8_t)(8 * size >> 8 * i);
    for (size_t at = 0; at < end; at += 64)
        absorb(state, block + at);
    for (int i = 0; i < 8; i++)
        snprintf(digest + 8 * i, 9, "%08lx", (unsigned long)state[i]);
}

void edgecnn_sha256(const void *content, size_t size, char digest[65]) {
    uint32_t state[8] = FIRST_STATE;
    const uint8_t *block = content;
    for (size_t i = 0; i < size / 64; i++, block += 64)
        absorb(state, block);
    finish(state, block, size, digest);
}

bool edgecnn_sha256_file(FILE *file, char digest[65]) {
    uint32_t state[8] = FIRST_STATE;
    uint8_t block[64];
    uint64_t size = 0;
    size_t rest;
    for (; (rest = fread(block, 1, 64, file)) == 64; size += 64)
        absorb(state, block);
    finish(state, block, size + rest, digest);
    return !ferror(file);
}
