#pragma once

#include <stddef.h>
#include <stdint.h>

/* Continues zlib's CRC-32 over some bytes. */
uint32_t crc_of_bytes(uint32_t crc, const void *bytes, size_t count);
