#include "msgpack.h"

static uint64_t read_be(tri_reader *r, unsigned size) {
    uint64_t value = 0;
    while (size--) value = value << 8 | read_u8(r);
    return value;
}

/* For PACK_OTHER, value is the bytes that follow the head. */
static enum tri_pack_type read_head(tri_reader *r, uint64_t *value) {
    static const struct {
        uint8_t first, last, size; /* the size doubles with each code; 0: the value is in the code */
        enum tri_pack_type type;
    } codes[] = {
        {0x00, 0x7f, 0, PACK_UINT}, {0x80, 0x8f, 0, PACK_MAP},  {0x90, 0x9f, 0, PACK_ARRAY},  {0xa0, 0xbf, 0, PACK_TEXT},
        {0xc0, 0xc0, 0, PACK_NIL},  {0xc2, 0xc3, 0, PACK_BOOL}, {0xc4, 0xc6, 1, PACK_BINARY}, {0xcc, 0xcf, 1, PACK_UINT},
        {0xd9, 0xdb, 1, PACK_TEXT}, {0xdc, 0xdd, 2, PACK_ARRAY}, {0xde, 0xdf, 2, PACK_MAP},
    };
    unsigned code = read_u8(r);
    for (size_t i = 0; i < COUNT(codes); i++) {
        if (code < codes[i].first || code > codes[i].last) continue;
        code -= codes[i].first;
        *value = codes[i].size ? read_be(r, (unsigned)codes[i].size << code) : code;
        return codes[i].type;
    }
    *value = 0;
    if (code >= 0xd0 && code <= 0xd3) {
        unsigned size = 1U << (code - 0xd0);
        uint64_t number = read_be(r, size);
        if (number >> (8 * size - 1)) return PACK_OTHER;
        *value = number;
        return PACK_UINT;
    }
    if (code >= 0xc7 && code <= 0xc9) *value = 1 + read_be(r, 1U << (code - 0xc7));
    if (code == 0xca || code == 0xcb) *value = 4U << (code - 0xca);
    if (code >= 0xd4 && code <= 0xd8) *value = 1 + (1U << (code - 0xd4));
    if (code == 0xc1) read_fail(r);
    return PACK_OTHER;
}

uint64_t tri_unpack(tri_reader *r, enum tri_pack_type type) {
    uint64_t value;
    enum tri_pack_type found = read_head(r, &value);
    if ((found != type && found != PACK_NIL) || (type >= PACK_TEXT && value > r->left)) read_fail(r);
    return r->failed ? 0 : value;
}

/* Counts what is left to skip, so that nesting takes no stack. */
void tri_unpack_skip(tri_reader *r) {
    for (uint64_t values = 1; values && !r->failed; values--) {
        uint64_t value;
        enum tri_pack_type type = read_head(r, &value);
        if (type == PACK_ARRAY) values += value;
        else if (type == PACK_MAP) values += 2 * value;
        else if (type >= PACK_TEXT) read_part(r, value);
    }
}

void tri_pack(tri_writer *w, enum tri_pack_type type, uint64_t value) {
    static const struct {
        uint8_t fixed, fixed_count, sized, least_size;
    } codes[] = {
        [PACK_BOOL] = {0xc2, 2, 0, 1},   [PACK_UINT] = {0, 128, 0xcc, 1},    [PACK_TEXT] = {0xa0, 32, 0xd9, 1},
        [PACK_BINARY] = {0, 0, 0xc4, 1}, [PACK_ARRAY] = {0x90, 16, 0xdc, 2}, [PACK_MAP] = {0x80, 16, 0xde, 2},
    };
    if (value < codes[type].fixed_count) {
        write_u8(w, codes[type].fixed + (unsigned)value);
        return;
    }
    unsigned code = codes[type].sized;
    unsigned size = codes[type].least_size;
    for (; size < 8 && value >> (8 * size); size *= 2) code++;
    write_u8(w, code);
    while (size--) write_u8(w, (uint8_t)(value >> (8 * size)));
}

void tri_pack_text(tri_writer *w, const char *text) {
    size_t size = text ? strlen(text) : 0;
    tri_pack(w, PACK_TEXT, size);
    write_bytes(w, text, size);
}
