/* Containers and strings. It follows kernel.h.
 *
 * Every container is rows of words, with room at both ends. A record has one row. A row of a dict or
 * a set starts with its hash, which is 0 once it is removed. Those rows stay in the order in which
 * they were added, and an open-addressed table of slots leads to them. */

typedef union { i64 i; u64 u; f64 f; void *p; } gk_word;

typedef struct {
    i64 holders;
    void (*drop)(void *);
    gk_word *first, *memory, *end;
    i64 count, width;
    u64 owners;  /* A bit for each word of a row that holds an owner. */
    int changed; /* Since Python last saw it: GK_GROWN or more. */
    int is_table;
    u64 *slots, mask; /* A slot has the high half of a hash, and 1 more than the number of a row. */
    i64 live, filled;
} gk_rows;

enum { GK_GROWN = 1, GK_SHRUNK = 2 };

#define GK_APART static __attribute__((noinline, unused))

/* Outside the loops that threads share, nothing else can be counting. */
GK_INLINE void *gk_hold_alone(void *owner) {
    if (gk_is_counted(owner)) ++*(i64 *)owner;
    return owner;
}

GK_INLINE void gk_release_alone(void **owner) {
    if (gk_is_counted(*owner) && !--*(i64 *)*owner) gk_free(*owner);
    *owner = 0;
}

static __attribute__((unused)) const u64 gk_no_slots[1];

GK_INLINE void gk_let_go_of_row(gk_rows *self, gk_word *row) {
    for (u64 left = self->owners; left; left &= left - 1) gk_release(&row[__builtin_ctzll(left)].p);
}

GK_APART void gk_clear(gk_rows *self) {
    for (i64 at = 0; self->owners && at < self->count; ++at)
        gk_let_go_of_row(self, self->first + at * self->width);
    if (self->mask) __builtin_free(self->slots);
    __builtin_free(self->memory);
    self->first = self->memory = self->end = 0;
    self->slots = (u64 *)gk_no_slots;
    self->count = self->mask = self->live = self->filled = 0;
    self->changed = GK_SHRUNK;
}

GK_APART void gk_drop_rows(void *self) {
    gk_clear(self);
    __builtin_free(self);
}

GK_APART gk_rows *gk_new_rows(i64 width, u64 owners, int is_table) {
    gk_rows *self = __builtin_malloc(sizeof *self);
    if (self)
        *self = (gk_rows){1, gk_drop_rows, 0, 0, 0, 0, width, owners, GK_GROWN, is_table,
                          (u64 *)gk_no_slots};
    return self;
}

/* Make room for `more` rows after the last, or with `front` before the first. 0 if there is none. */
GK_APART int gk_reserve(gk_rows *self, i64 more, int front) {
    i64 used = self->count * self->width, needed = used + more * self->width;
    i64 room = self->end - self->memory, start = self->first - self->memory;
    if (2 * needed > room) {
        room = (more > 1 ? needed : 2 * needed) + 4 * self->width;
        gk_word *memory = __builtin_realloc(self->memory, (start + room) * sizeof *memory);
        if (!memory) return 0;
        self->memory = memory;
        self->end = memory + (room += start);
    }
    self->first = self->memory + (front ? (room - used) / self->width / 2 * self->width : 0);
    if (used && self->first != self->memory + start)
        __builtin_memmove(self->first, self->memory + start, used * sizeof(gk_word));
    return 1;
}

/* The new last row, or 0. The width is passed so that it is a constant. */
GK_INLINE gk_word *gk_push(gk_rows *self, i64 width) {
    if (__builtin_expect(self->end - self->first < (self->count + 1) * width, 0))
        if (!gk_reserve(self, 1, 0)) return 0;
    self->changed |= GK_GROWN;
    return self->first + self->count++ * width;
}

/* A new row at a position. The rows on the shorter side make way. */
GK_INLINE gk_word *gk_open(gk_rows *self, i64 width, i64 at) {
    if (2 * at >= self->count) {
        if (!gk_push(self, width)) return 0;
        gk_word *row = self->first + at * width;
        __builtin_memmove(row + width, row, (self->count - 1 - at) * width * sizeof *row);
        return row;
    }
    if (self->first == self->memory && !gk_reserve(self, 1, 1)) return 0;
    self->first -= width;
    self->count += 1;
    self->changed |= GK_GROWN;
    __builtin_memmove(self->first, self->first + width, at * width * sizeof(gk_word));
    return self->first + at * width;
}

/* Take a row out. Its owners are the caller's. */
GK_INLINE void gk_close(gk_rows *self, i64 width, i64 at) {
    self->count -= 1;
    self->changed = GK_SHRUNK;
    if (at == self->count) return;
    if (2 * at > self->count) {
        gk_word *row = self->first + at * width;
        __builtin_memmove(row, row + width, (self->count - at) * width * sizeof *row);
        return;
    }
    if (at) __builtin_memmove(self->first + width, self->first, at * width * sizeof(gk_word));
    self->first += width;
}

/* ---- Strings ---- */

GK_INLINE int gk_same_text(const u32 *a, i64 count, const u32 *b, i64 other) {
    if (count != other) return 0;
    for (i64 at = 0; at < count; ++at)
        if (a[at] != b[at]) return 0;
    return 1;
}

/* It has the sign of a - b. */
GK_INLINE i64 gk_compare_texts(const u32 *a, i64 count, const u32 *b, i64 other) {
    for (i64 at = 0; at < count && at < other; ++at)
        if (a[at] != b[at]) return (i64)a[at] - b[at];
    return count - other;
}

/* ---- Dicts and sets ---- */

GK_INLINE u64 gk_mix(u64 hash, u64 word) {
    u128 product = (u128)(hash ^ word ^ 0x243f6a8885a308d3u) * 0x9e3779b97f4a7c15u;
    return (u64)product ^ (u64)(product >> 64);
}

GK_INLINE u64 gk_mix_text(u64 hash, const u32 *codes, i64 count) {
    u64 word = count;
    for (i64 at = 0; at < count; ++at) word = word * 0x100000001b3u + codes[at];
    return gk_mix(hash, word);
}

#define GK_HASH(mixed) ((mixed) | 1ull << 63)

/* The next row with this hash, from the slot `at` on, or 0. */
GK_INLINE gk_word *gk_probe(gk_rows *self, i64 width, u64 hash, u64 *at) {
    for (u64 slot; (slot = self->slots[*at & self->mask]);) {
        ++*at;
        gk_word *row = self->memory + ((u32)slot - 1) * width;
        if (slot >> 32 == hash >> 32 && row->u == hash) return row;
    }
    return 0;
}

GK_INLINE void gk_enter(gk_rows *self, u64 hash, u64 number) {
    u64 at = hash;
    while (self->slots[at & self->mask]) ++at;
    self->slots[at & self->mask] = (hash >> 32 << 32) + number + 1;
}

/* Close the gaps, and make new slots with room for as many rows again. 0 if there is none. */
GK_APART int gk_rebuild(gk_rows *self) {
    u64 size = 16;
    while (size < 4 * (u64)self->live) size *= 2;
    i64 width = self->width, kept = 0;
    for (gk_word *row = self->first; kept < self->live; row += width)
        if (row->u) __builtin_memmove(self->memory + kept++ * width, row, width * sizeof *row);
    self->first = self->memory;
    self->count = self->filled = kept;
    u64 *slots = size >> 32 ? 0 : __builtin_calloc(size, sizeof *slots);
    gk_word *memory = slots ? __builtin_realloc(self->memory, size / 2 * width * sizeof *memory) : 0;
    if (!memory) return __builtin_free(slots), 0;
    if (self->mask) __builtin_free(self->slots);
    self->first = self->memory = memory;
    self->end = memory + size / 2 * width;
    self->slots = slots;
    self->mask = size - 1;
    for (i64 at = 0; at < kept; ++at) gk_enter(self, memory[at * width].u, at);
    return 1;
}

/* A row for a key that is not there, or 0. */
GK_INLINE gk_word *gk_add(gk_rows *self, i64 width, u64 hash) {
    if (__builtin_expect(2 * (u64)self->filled >= self->mask, 0) && !gk_rebuild(self)) return 0;
    gk_word *row = self->first + self->count++ * width;
    gk_enter(self, row->u = hash, (row - self->memory) / width);
    self->live += 1;
    self->filled += 1;
    self->changed |= GK_GROWN;
    return row;
}

/* Its slot stays, and leads to a row that has no hash or another one. */
GK_INLINE void gk_remove(gk_rows *self, i64 width, gk_word *row) {
    gk_let_go_of_row(self, row);
    row->u = 0;
    self->live -= 1;
    self->changed = GK_SHRUNK;
    while (self->count && !self->first[(self->count - 1) * width].u) self->count -= 1;
    for (; self->count && !self->first->u; self->count -= 1) self->first += width;
}
