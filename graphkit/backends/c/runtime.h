/* The runtime: it releases the GIL, watches for Ctrl-C, calls back, and spreads loops over threads.
 * It follows kernel.h, and is compiled once, into a library of its own.
 *
 * A thread is started for a loop, lingers a moment in case another follows, and ends. That costs
 * less than a hand-over to a Python pool, and works for a loop deep inside a region. Nobody waits
 * for a thread that has not begun a chunk, so those that a fork leaves behind do no harm. */

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#define THREAD_SECONDS 40e-6 /* What it costs to start a thread. */
#define BATCH_SECONDS 40e-6  /* Threads that take less at a time share too many cache lines. */
#define SPIN_SECONDS 500e-6
#define LINGER_SECONDS 2e-3
#define SHARED_BYTES 0x1p24  /* What the temporaries of all but one thread may add up to. */
#define SEATS 64
#define POLL_SECONDS 0.05
#define RAISED (-1)          /* In the place of a check: Python has an exception. */

typedef struct {
    void *(*release_gil)(void);
    void (*acquire_gil)(void *);
    int (*check_signals)(void);
    int (*enter)(void);
    void (*leave)(int);
    void *(*call)(void *, const char *, ...);
    void *(*new_bytes)(const void *, i64);
    char *(*bytes_contents)(void *);
    i64 (*bytes_size)(void *);
    void (*drop)(void *);
    void (*take_error)(void **, void **, void **);
    void (*set_error)(void *, void *, void *);
    void (*clear_error)(void);
} python_api;

typedef struct {
    gk_context context;
    const python_api *python;
    void *thread_state;
    pthread_t caller;
    i64 threads;
    void *session;
    volatile i64 *line;
    i64 check, a, b;
    void *error[3];
    f64 polled;
} call;

typedef struct {
    call *call;
    gk_task *task;
    const gk_slot *in;
    gk_slot *out;
    i64 first, width, chunks, batch, next; /* A thread takes `batch` chunks at a time. */
    i64 busy, owners; /* Helpers that may be in a chunk, and threads that may still look here. */
    u64 count;
    u8 done[GK_MAX_CHUNKS];
} loop;

/* The chunk that this thread is running, if any. */
static __thread struct place { loop *loop; i64 chunk; } here;

static f64 now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int has_failed(call *self) { return __atomic_load_n(&self->check, __ATOMIC_RELAXED) != 0; }

static int is_first_failure(call *self, i64 check) {
    i64 none = 0;
    return __atomic_compare_exchange_n(&self->check, &none, check, 0, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

static int fail(gk_context *context, i64 check, i64 a, i64 b) {
    call *self = (call *)context;
    if (is_first_failure(self, check)) {
        self->a = a;
        self->b = b;
    }
    return 1;
}

/* With the GIL held: keep this thread's exception for the caller. */
static void keep_error(call *self) {
    if (!is_first_failure(self, RAISED)) self->python->clear_error();
    else self->python->take_error(self->error, self->error + 1, self->error + 2);
}

static int call_back(gk_context *context, i64 part, const gk_slot *in, i64 count, gk_slot *out) {
    call *self = (call *)context;
    const python_api *python = self->python;
    int state = python->enter();
    void *given = python->new_bytes(in, count * sizeof *in);
    void *found = python->call(self->session, "LN", (long long)part, given);
    if (found) {
        __builtin_memcpy(out, python->bytes_contents(found), python->bytes_size(found));
        python->drop(found);
    } else keep_error(self);
    python->leave(state);
    return !found;
}

static volatile i64 *marker(gk_context *context) {
    static __thread i64 unread;
    call *self = (call *)context;
    return pthread_equal(pthread_self(), self->caller) ? self->line : &unread;
}

static int poll_signals(gk_context *context) {
    call *self = (call *)context;
    if (!has_failed(self) && pthread_equal(pthread_self(), self->caller)) {
        f64 time = now();
        if (!self->polled) self->polled = time;
        if (time - self->polled > POLL_SECONDS) {
            self->python->acquire_gil(self->thread_state);
            if (self->python->check_signals()) keep_error(self);
            self->thread_state = self->python->release_gil();
            self->polled = now();
        }
    }
    return has_failed(self);
}

static i64 boundary(loop *self, i64 chunk) {
    return self->first + (i64)((u128)self->count * chunk / self->chunks);
}

static int run_chunk(loop *self, i64 chunk) {
    gk_context *context = &self->call->context;
    if (chunk % 8 == 7 ? poll_signals(context) : has_failed(self->call)) return 0;
    gk_slot *out = self->out + chunk * self->width;
    struct place outer = here; /* A signal handler may call a kernel. */
    here = (struct place){self, chunk};
    int stop = self->task(context, self->in, boundary(self, chunk), boundary(self, chunk + 1), out);
    here = outer;
    __atomic_store_n(&self->done[chunk], 1, __ATOMIC_RELEASE);
    return !stop;
}

/* Run the next few chunks, and say whether there may be more. */
static int step(loop *self) {
    i64 batch = self->batch, first = __atomic_fetch_add(&self->next, batch, __ATOMIC_SEQ_CST);
    for (i64 chunk = first; chunk < first + batch; ++chunk)
        if (chunk >= self->chunks || !run_chunk(self, chunk)) return 0;
    return 1;
}

/* A chunk waits only for earlier ones, so one that never ends cannot hold up an earlier error. */
static int make_room(gk_context *context, f64 bytes) {
    while (here.loop && &here.loop->call->context == context) {
        i64 ahead = 0;
        for (i64 chunk = 0; chunk < here.chunk; ++chunk)
            ahead += !__atomic_load_n(&here.loop->done[chunk], __ATOMIC_SEQ_CST);
        if (ahead * bytes <= SHARED_BYTES) break;
        if (poll_signals(context)) return 1;
        nanosleep(&(struct timespec){0, 100000}, 0);
    }
    return 0;
}

static void let_go(loop *self) {
    if (__atomic_sub_fetch(&self->owners, 1, __ATOMIC_SEQ_CST) == 0) free(self);
}

/* A seat is empty, or has a helper that is waiting, or holds the loop offered to that helper. */
static loop *seats[SEATS], waiting;

static int change_seat(int seat, loop *from, loop *to) {
    return __atomic_compare_exchange_n(&seats[seat], &from, to, 0, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

static loop *linger(void) {
    int seat = 0;
    while (!change_seat(seat, 0, &waiting))
        if (++seat == SEATS) return 0;
    for (f64 start = now(); __atomic_load_n(&seats[seat], __ATOMIC_SEQ_CST) == &waiting;) {
        if (now() - start > LINGER_SECONDS && change_seat(seat, &waiting, 0)) return 0;
        sched_yield();
    }
    return __atomic_exchange_n(&seats[seat], 0, __ATOMIC_SEQ_CST);
}

/* Nobody waits for a helper that starts too late to get a chunk. */
static void *help(void *argument) {
    for (loop *self = argument; self; self = linger()) {
        __atomic_fetch_add(&self->busy, 1, __ATOMIC_SEQ_CST);
        while (step(self)) {}
        __atomic_fetch_sub(&self->busy, 1, __ATOMIC_SEQ_CST);
        let_go(self);
    }
    return 0;
}

static void recruit(loop *self) {
    for (int seat = 0; seat < SEATS; ++seat)
        if (change_seat(seat, &waiting, self)) return;
    pthread_t helper;
    if (pthread_create(&helper, 0, help, self)) let_go(self);
    else pthread_detach(helper);
}

/* Run the remaining chunks, which would take one thread about `seconds`. */
static void share(loop *alone, f64 seconds) {
    i64 threads = 1;
    while (threads < alone->call->threads && threads < alone->chunks &&
           seconds > threads * (threads + 1) * THREAD_SECONDS)
        ++threads;
    loop *self = threads > 1 ? malloc(sizeof *self) : 0;
    if (!self) {
        while (step(alone)) {}
        return;
    }
    *self = *alone;
    self->owners = threads;
    while (self->batch * 2 * seconds < BATCH_SECONDS * self->chunks &&
           self->batch * 16 * threads <= self->chunks)
        self->batch *= 2;
    while (--threads) recruit(self);
    while (step(self)) {}
    __atomic_store_n(&self->next, self->chunks, __ATOMIC_SEQ_CST);
    for (f64 start = now(); __atomic_load_n(&self->busy, __ATOMIC_SEQ_CST);) {
        if (now() - start < SPIN_SECONDS) sched_yield();
        else nanosleep(&(struct timespec){0, 100000}, 0);
        poll_signals(&self->call->context);
    }
    let_go(self);
}

/* The chunks depend on the loop alone, so a sum is the same for any number of threads. */
static i64 spread(gk_context *context, gk_task *task, const gk_slot *in, i64 first, i64 last,
                  f64 cost, gk_slot *out, i64 width) {
    loop self = {(call *)context, task, in, out, first, width, GK_MAX_CHUNKS, 1};
    self.count = (u64)last - first;
    f64 worth = self.count * cost / GK_CHUNK_COST;
    if (worth < self.chunks) self.chunks = (i64)worth;
    if (self.count < (u64)self.chunks) self.chunks = (i64)self.count;

    /* A clock judges the work better than `cost` does, where one chunk is a small part of it. */
    f64 seconds = worth * GK_CHUNK_COST * 1e-10;
    if (self.chunks >= 16 && seconds < 1000 && self.call->threads > 1) {
        f64 start = now();
        step(&self);
        seconds = (now() - start) * (self.chunks - 1);
    }
    share(&self, seconds);
    return has_failed(self.call) ? -1 : self.chunks;
}

/* Called with the GIL held. Gives 0, or the check that failed, with its numbers in `out`. */
int gk_run(const python_api *python, gk_task *region, i64 threads, const gk_slot *in,
           gk_slot *out, void *session, i64 *line) {
    gk_context context = {poll_signals, fail, spread, make_room, call_back, marker};
    call self = {context, python, 0, pthread_self(), threads, session, line};
    self.thread_state = python->release_gil();
    region(&self.context, in, 0, 0, out);
    python->acquire_gil(self.thread_state);
    if (self.check == RAISED) python->set_error(self.error[0], self.error[1], self.error[2]);
    if (self.check) {
        out[0].i = self.a;
        out[1].i = self.b;
    }
    return (int)self.check;
}

/* For Python, while it has an array in memory that C has allocated. */
void gk_keep(void *owner) { gk_hold(owner); }
void gk_let_go(void *owner) { gk_release(&owner); }
