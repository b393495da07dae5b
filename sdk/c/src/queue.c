#include "session.h"

tri_item *tri_item_new(tri_session *s, size_t size) {
    tri_item *item = tri_allocate(&s->allocator, sizeof *item + size);
    if (!item) return NULL;
    item->body = (uint8_t *)(item + 1);
    item->size = item->capacity = size;
    item->queued_at = s->now;
    return item;
}

/* A write that outgrew its place has a body of its own. */
void tri_item_release(tri_session *s, tri_item *item) {
    if (item->body != (uint8_t *)(item + 1)) tri_release(&s->allocator, item->body);
    tri_release(&s->allocator, item);
}

void tri_queue_push(tri_queue *queue, tri_item *item) {
    item->next = NULL;
    if (queue->last) queue->last->next = item;
    else queue->first = item;
    queue->last = item;
}

tri_item *tri_queue_pop(tri_queue *queue) {
    tri_item *item = queue->first;
    if (item) queue->first = item->next;
    if (!queue->first) queue->last = NULL;
    return item;
}
