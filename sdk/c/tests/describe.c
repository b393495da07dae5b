#include "describe.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TEXT = 2 << 20, MOST_PROPERTIES = 64 };

const char *or_dash(const char *text) { return *text ? text : "-"; }

static int by_key(const void *a, const void *b) { return strcmp(((const tr_property *)a)->key, ((const tr_property *)b)->key); }

const char *describe_properties(tr_properties properties) {
    static char text[1 << 16];
    tr_property sorted[MOST_PROPERTIES];
    size_t count = properties.count < MOST_PROPERTIES ? properties.count : MOST_PROPERTIES;
    for (size_t i = 0; i < count; i++) sorted[i] = properties.items[i];
    qsort(sorted, count, sizeof *sorted, by_key);
    text[0] = 0;
    for (size_t i = 0; i < count; i++) {
        size_t used = strlen(text);
        (void)snprintf(text + used, sizeof text - used, "%s%s=%s", i ? "," : "", sorted[i].key, sorted[i].value);
    }
    return text;
}

const char *describe_groups(const tr_room *room) {
    static char text[1 << 16];
    text[0] = 0;
    for (size_t i = 0; i < room->group_count; i++) {
        size_t used = strlen(text);
        (void)snprintf(text + used, sizeof text - used, "%s%u", i ? "," : "", (unsigned)room->groups[i]);
    }
    return text;
}

static const char *describe_reply(const tr_event *e) {
    static char text[1 << 16];
    text[0] = 0;
    if (e->rtt_us) (void)snprintf(text, sizeof text, "%u", e->rtt_us);
    for (size_t i = 0; i <= e->room_count; i++) {
        size_t used = strlen(text);
        if (i < e->room_count) (void)snprintf(text + used, sizeof text - used, "%s/%u;", e->rooms[i]->name, e->rooms[i]->members);
        else (void)snprintf(text + used, sizeof text - used, "%s", e->cursor);
    }
    return or_dash(text);
}

#define LINE(...) (snprintf(line, sizeof line, __VA_ARGS__) < 0 ? "" : line)

const char *describe_event(const tr_event *e) {
    static char line[MOST_TEXT + 256];
    static char encoded[MOST_TEXT];
    size_t size = e->data_size < MOST_TEXT / 2 ? e->data_size : MOST_TEXT / 2;
    size_t needed = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
    const char *data = or_dash(sodium_bin2base64(encoded, needed, e->data, size, sodium_base64_VARIANT_ORIGINAL));
    const char *properties = or_dash(describe_properties(e->properties));
    switch (e->type) {
    case TR_EVENT_MESSAGE: return LINE("message %u %u %u %s", e->member, e->mode, e->channel, data);
    case TR_EVENT_STATE: return LINE("state %u %u %u %s", e->origin, e->key, e->member, data);
    case TR_EVENT_STATE_REMOVED: return LINE("removed %u %u %u", e->origin, e->key, e->hidden);
    case TR_EVENT_CONNECTED: return LINE("connected %s", or_dash(e->user));
    case TR_EVENT_JOINED: return LINE("joined %u %u", e->member, e->host);
    case TR_EVENT_SYNCED: return "synced";
    case TR_EVENT_LEFT: return LINE("left %s %s", e->reason, or_dash(e->detail));
    case TR_EVENT_MEMBER_JOINED: return LINE("member_joined %u %s %s", e->member, or_dash(e->name), properties);
    case TR_EVENT_MEMBER_LEFT: return LINE("member_left %u %s", e->member, e->reason);
    case TR_EVENT_MEMBER_AWAY: return LINE("member_away %u", e->member);
    case TR_EVENT_MEMBER_BACK: return LINE("member_back %u", e->member);
    case TR_EVENT_MEMBER_CHANGED: return LINE("member_changed %u %s", e->member, properties);
    case TR_EVENT_ROOM_CHANGED: return LINE("room_changed %u %s", e->member, properties);
    case TR_EVENT_HOST_CHANGED: return LINE("host_changed %u", e->host);
    case TR_EVENT_NOTICE: return LINE("notice %s %u %u", e->reason, e->origin, e->key);
    case TR_EVENT_CLOSED: return LINE("closed %s", e->reason);
    case TR_EVENT_REPLY: return LINE("reply %d %s %s", e->request, *e->reason ? e->reason : "ok", describe_reply(e));
    default: abort();
    }
}
