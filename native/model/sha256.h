#ifndef EDGECNN_SHA256_H
#define EDGECNN_SHA256_H

#include "runner.h"

/* Of the rest of the file, in hexadecimal. False if it cannot be read. */
bool edgecnn_sha256(FILE *file, char digest[65]);

#endif
