#include "address.h"

#include <sodium.h>

enum { DEFAULT_PORT = 7777 };

static bool parse_port(const char *at, const char *end, uint16_t *port) {
    uint32_t value = 0;
    for (; at < end; at++) {
        if (*at < '0' || *at > '9') return false;
        value = value * 10 + (uint32_t)(*at - '0');
        if (value > UINT16_MAX) return false;
    }
    *port = (uint16_t)value;
    return value != 0;
}

static const char *find(const char *at, const char *end, char wanted) { return memchr(at, wanted, (size_t)(end - at)); }

static bool parse_host_port(const char *at, const char *end, tri_address *address) {
    const char *host_end = end;
    const char *colon = find(at, end, ':');
    if (at < end && *at == '[') {
        host_end = find(++at, end, ']');
        if (!host_end) return false;
        colon = host_end + 1 < end ? host_end + 1 : NULL;
    } else if (colon && find(colon + 1, end, ':')) {
        colon = NULL; /* an IPv6 address without a port */
    } else if (colon) {
        host_end = colon;
    }
    address->port = DEFAULT_PORT;
    if (colon && (*colon != ':' || !parse_port(colon + 1, end, &address->port))) return false;
    if (at == host_end || host_end - at >= MAX_HOST) return false;
    for (char *out = address->host; at < host_end; at++) {
        if (*at <= ' ' || *at > '~' || strchr("/@[],", *at)) return false;
        *out++ = *at;
    }
    return true;
}

bool tri_address_parse(const char *text, size_t size, tri_address *address) {
    static const char scheme[] = "tickrelay://";
    const char *end = text + size;
    memset(address, 0, sizeof *address);
    while (text < end && *text == ' ') text++;
    while (text < end && end[-1] == ' ') end--;
    if ((size_t)(end - text) < sizeof scheme || memcmp(text, scheme, sizeof scheme - 1) != 0)
        return parse_host_port(text, end, address);
    text += sizeof scheme - 1;
    address->pinned = true;
    return end - text > KEY_TEXT && text[KEY_TEXT] == '@' &&
           sodium_base642bin(address->pin, KEY_SIZE, text, KEY_TEXT, NULL, NULL, NULL,
                             sodium_base64_VARIANT_URLSAFE_NO_PADDING) == 0 &&
           parse_host_port(text + KEY_TEXT + 1, end, address);
}

size_t tri_address_parse_list(const char *text, tri_address addresses[MAX_ADDRESSES]) {
    for (size_t count = 0; count < MAX_ADDRESSES;) {
        size_t size = strcspn(text, ",");
        if (!tri_address_parse(text, size, &addresses[count++])) return 0;
        if (!text[size]) return count;
        text += size + 1;
    }
    return 0;
}

void tri_address_format_key(const uint8_t key[KEY_SIZE], char text[KEY_TEXT + 1]) {
    sodium_bin2base64(text, KEY_TEXT + 1, key, KEY_SIZE, sodium_base64_VARIANT_URLSAFE_NO_PADDING);
}
