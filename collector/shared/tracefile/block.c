#include "block.h"

#include <string.h>
#include <zlib.h>

static uint32_t checksum_of(const struct block_header *header)
{
    return crc32(0, (const Bytef *)header, offsetof(struct block_header, checksum));
}

void block_header_seal(struct block_header *header)
{
    memcpy(header->sync, BLOCK_SYNC, sizeof header->sync);
    header->version = TRACE_FORMAT_VERSION;
    header->checksum = checksum_of(header);
}

bool block_header_is_sound(const struct block_header *header)
{
    return memcmp(header->sync, BLOCK_SYNC, sizeof header->sync) == 0 &&
           header->checksum == checksum_of(header);
}

bool block_header_is_within_limits(const struct block_header *header)
{
    return header->rows >= 1 && header->rows <= BLOCK_MAX_ROWS &&
           header->raw_size <= BLOCK_MAX_BYTES && header->packed_size <= BLOCK_MAX_BYTES &&
           header->first_id <= SEGMENT_MAX_IDS && header->first_time >= -TRACE_MAX_TIME &&
           header->first_time <= header->last_time && header->last_time <= TRACE_MAX_TIME;
}
