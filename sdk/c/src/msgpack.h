/* As much of MessagePack as control messages need. A value of another type than asked for fails the reader. */
#ifndef TRI_MSGPACK_H
#define TRI_MSGPACK_H

#include "bytes.h"

enum tri_pack_type { PACK_NIL, PACK_BOOL, PACK_UINT, PACK_TEXT, PACK_BINARY, PACK_ARRAY, PACK_MAP, PACK_OTHER };

/* Reads a value's head, and returns the value of a scalar or the length of anything else. nil reads as 0.
 * A length is never more than the bytes left. */
uint64_t tri_unpack(tri_reader *r, enum tri_pack_type type);
void tri_unpack_skip(tri_reader *r);
/* Writes a value's head, at its shortest. */
void tri_pack(tri_writer *w, enum tri_pack_type type, uint64_t value);
void tri_pack_text(tri_writer *w, const char *text);

#endif
