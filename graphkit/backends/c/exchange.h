/* What Python calls to fill and read containers, many at a time. It follows containers.h. */

typedef struct {
    i64 width, is_table;
    u64 owners;
    u64 hashed, texts; /* The words of a key that are integers, and that point at a string. */
} gk_layout;

static u64 hash_of(const gk_layout *layout, const gk_word *row) {
    u64 hash = 0;
    for (int at = 0; at < layout->width; ++at) {
        if (layout->hashed >> at & 1) hash = gk_mix(hash, row[at].u);
        if (layout->texts >> at & 1) hash = gk_mix_text(hash, row[at].p, row[at + 1].i);
    }
    return GK_HASH(hash);
}

/* Give each container its share of `rows`. One that is 0 is made. Gives 0 if memory runs out. */
int gk_fill(const gk_layout *layout, i64 count, gk_rows **all, const i64 *lengths, gk_word *rows) {
    i64 width = layout->width, total = 0;
    for (i64 at = 0; at < count; ++at) total += lengths[at];
    for (u64 left = layout->owners; left; left &= left - 1)
        for (i64 at = 0; at < total; ++at) gk_hold(rows[at * width + __builtin_ctzll(left)].p);
    for (i64 at = 0; at < count; rows += lengths[at++] * width) {
        if (all[at]) gk_clear(all[at]);
        else if (!(all[at] = gk_new_rows(width, layout->owners, layout->is_table))) return 0;
        gk_rows *self = all[at];
        self->changed = 0;
        if (!lengths[at]) continue;
        if (!gk_reserve(self, lengths[at], 0)) return 0;
        __builtin_memcpy(self->first, rows, lengths[at] * width * sizeof *rows);
        self->count = lengths[at];
        if (!layout->is_table) continue;
        self->live = self->count;
        for (gk_word *row = self->first; row < self->first + self->count * width; row += width)
            row->u = hash_of(layout, row);
        if (!gk_rebuild(self)) return 0;
    }
    return 1;
}

/* For each container: its length, how it has changed, how many hold it, and where its rows are. */
void gk_inspect(i64 count, gk_rows **all, i64 (*found)[4]) {
    for (i64 at = 0; at < count; ++at) {
        found[at][0] = all[at]->is_table ? all[at]->live : all[at]->count;
        found[at][1] = all[at]->changed;
        found[at][2] = all[at]->holders;
        found[at][3] = (i64)all[at]->first;
    }
}

/* Copy their rows to any `out`. They count as unchanged from now on. */
void gk_read(i64 count, gk_rows **all, gk_word *out) {
    for (gk_rows **each = all; each < all + count; ++each) {
        gk_rows *self = *each;
        i64 size = self->count * self->width, step = self->is_table ? self->width : size;
        for (i64 at = 0; out && at < size; at += step)
            if (!self->is_table || self->first[at].u) {
                __builtin_memcpy(out, self->first + at, step * sizeof *out);
                out += step;
            }
        self->changed = 0;
    }
}

/* Copy out strings, each of which is an owner, an address and a length, one after another. */
void gk_read_texts(i64 count, gk_word (*texts)[3], u32 *out) {
    for (i64 at = 0; at < count; out += texts[at++][2].i)
        if (texts[at][2].i) __builtin_memcpy(out, texts[at][1].p, texts[at][2].i * sizeof *out);
}

void gk_keep_all(i64 count, void **owners) {
    for (i64 at = 0; at < count; ++at) gk_hold(owners[at]);
}

void gk_let_go_of_all(i64 count, void **owners) {
    for (i64 at = 0; at < count; ++at) gk_release(&owners[at]);
}
