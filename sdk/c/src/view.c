/* Only the game's own calls change the view, so the pointers that it holds are safe from the keepalive thread. */
#include "session.h"

static bool set_text(tri_session *s, const char **field, const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = tri_allocate(&s->allocator, size);
    if (!copy) return false;
    memcpy(copy, text, size);
    tri_release(&s->allocator, *field);
    *field = copy;
    return true;
}

static void release_properties(tri_session *s, tr_properties properties) {
    for (size_t i = 0; i < properties.count; i++) {
        tri_release(&s->allocator, properties.items[i].key);
        tri_release(&s->allocator, properties.items[i].value);
    }
    tri_release(&s->allocator, properties.items);
}

static bool change_properties(tri_session *s, tr_properties *properties, tr_properties changes) {
    if (!changes.count) return true;
    if (properties->count > MAX_PROPERTIES) return false;
    tr_property *items = tri_allocate(&s->allocator, (properties->count + changes.count) * sizeof *items);
    if (!items) return false;
    if (properties->count) memcpy(items, properties->items, properties->count * sizeof *items);
    tri_release(&s->allocator, properties->items);
    properties->items = items;
    bool ok = true;
    for (size_t i = 0; ok && i < changes.count; i++) {
        const tr_property *change = &changes.items[i];
        size_t at = 0;
        while (at < properties->count && strcmp(items[at].key, change->key) != 0) at++;
        if (at == properties->count) properties->count++;
        if (*change->value) {
            ok = set_text(s, &items[at].key, change->key) && set_text(s, &items[at].value, change->value);
            if (ok) continue;
        }
        tri_release(&s->allocator, items[at].key);
        tri_release(&s->allocator, items[at].value);
        items[at] = items[--properties->count];
        items[properties->count] = (tr_property){NULL, NULL};
    }
    return ok;
}

static size_t position(const tri_view *view, uint32_t id) {
    size_t low = 0;
    size_t high = view->room.members;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (view->members[middle].id < id) low = middle + 1;
        else high = middle;
    }
    return low;
}

tr_member *tri_view_member(tri_view *view, uint32_t id) {
    size_t at = position(view, id);
    return at < view->room.members && view->members[at].id == id ? &view->members[at] : NULL;
}

static void remove_member(tri_session *s, tr_member *member) {
    tri_view *view = &s->view;
    if (!member) return;
    tri_release(&s->allocator, member->name);
    tri_release(&s->allocator, member->user);
    release_properties(s, member->properties);
    view->room.members--;
    memmove(member, member + 1, (view->room.members - (size_t)(member - view->members)) * sizeof *member);
}

static bool add_member(tri_session *s, const tri_told *told) {
    tri_view *view = &s->view;
    remove_member(s, tri_view_member(view, told->member));
    if (view->room.members == view->capacity) {
        size_t capacity = MAX(2 * view->capacity, 8);
        tr_member *members = tri_allocate(&s->allocator, capacity * sizeof *members);
        if (!members) return false;
        if (view->members) memcpy(members, view->members, view->capacity * sizeof *members);
        tri_release(&s->allocator, view->members);
        view->members = members;
        view->capacity = capacity;
    }
    size_t at = position(view, told->member);
    tr_member *member = &view->members[at];
    memmove(member + 1, member, (view->room.members++ - at) * sizeof *member);
    *member = (tr_member){.id = told->member, .away = told->away};
    return set_text(s, &member->name, told->name) && set_text(s, &member->user, told->user) &&
           change_properties(s, &member->properties, told->properties);
}

void tri_view_clear(tri_session *s) {
    tri_view *view = &s->view;
    while (view->room.members) remove_member(s, &view->members[view->room.members - 1]);
    tri_release(&s->allocator, view->members);
    tri_release(&s->allocator, view->room.name);
    tri_release(&s->allocator, view->room.code);
    tri_release(&s->allocator, view->room.instance);
    release_properties(s, view->room.properties);
    memset(view, 0, sizeof *view);
}

static bool take_info(tri_session *s, const tr_room *info) {
    tr_room *room = &s->view.room;
    room->capacity = info->capacity;
    room->tick_rate = info->tick_rate;
    room->hidden = info->hidden;
    room->locked = info->locked;
    room->has_password = info->has_password;
    return set_text(s, &room->name, info->name) && set_text(s, &room->code, info->code) &&
           set_text(s, &room->instance, info->instance) && change_properties(s, &room->properties, info->properties);
}

bool tri_view_apply(tri_session *s, const tri_event *event) {
    const tri_told *told = event->told;
    uint32_t type = event->event.type;
    tr_room *room = &s->view.room;
    if (type == TR_EVENT_LEFT || type == TR_EVENT_JOINED) tri_view_clear(s);
    if (!told) return true;
    tr_member *member = tri_view_member(&s->view, told->member);
    switch (type) {
    case TR_EVENT_JOINED:
        room->self = told->member;
        room->host = told->host;
        return take_info(s, &told->info) && add_member(s, told);
    case TR_EVENT_MEMBER_JOINED: return add_member(s, told);
    case TR_EVENT_MEMBER_CHANGED: return !member || change_properties(s, &member->properties, told->properties);
    case TR_EVENT_ROOM_CHANGED:
        return (!told->has_info || take_info(s, &told->info)) && change_properties(s, &room->properties, told->properties);
    case TR_EVENT_SYNCED: room->synced = 1; break;
    case TR_EVENT_HOST_CHANGED: room->host = told->host; break;
    case TR_EVENT_MEMBER_LEFT: remove_member(s, member); break;
    case TR_EVENT_MEMBER_AWAY:
    case TR_EVENT_MEMBER_BACK:
        if (member) member->away = type == TR_EVENT_MEMBER_AWAY;
        break;
    default: break;
    }
    return true;
}
