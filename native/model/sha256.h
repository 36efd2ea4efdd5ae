#ifndef EDGECNN_SHA256_H
#define EDGECNN_SHA256_H

#include "runner.h"

/* In hexadecimal. */
void edgecnn_sha256(const void *content, size_t size, char digest[65]);
/* Of the rest of the file. False if it cannot be read. */
bool edgecnn_sha256_file(FILE *file, char digest[65]);

#endif
