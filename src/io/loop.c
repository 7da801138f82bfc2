#include "io/loop.h"

#include "base/clock.h"
#include "base/memory.h"

static struct event_base *base;

void loop_open(void)
{
    struct event_config *config = memory_checked(event_config_new());
    /* The change list merges a pass's changes to one descriptor into one epoll_ctl(). */
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
                                      EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST);
    base = memory_checked(event_base_new_with_config(config));
    event_config_free(config);
}

void loop_run(void)
{
    event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
}

void loop_turn(void)
{
    event_base_loop(base, EVLOOP_ONCE);
}

void loop_stop(void)
{
    event_base_loopbreak(base);
}

void loop_close(void)
{
    event_base_free(base);
    base = NULL;
}

static void on_watch(evutil_socket_t fd, short what, void *context)
{
    struct watch *watch = context;
    watch->callback(watch->context);
}

void watch_init(struct watch *watch, int fd, short what, loop_callback *callback, void *context)
{
    event_assign(&watch->event, base, fd, (short)(what | EV_PERSIST), on_watch, watch);
    watch->callback = callback;
    watch->context = context;
    watch->active = false;
}

void watch_set(struct watch *watch, bool active)
{
    if (active && !watch->active)
        event_add(&watch->event, NULL);
    else if (!active && watch->active)
        event_del(&watch->event);
    watch->active = active;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct timer *timer = context;
    timer->callback(timer->context);
}

void timer_init(struct timer *timer, loop_callback *callback, void *context)
{
    event_assign(&timer->event, base, -1, 0, on_timer, timer);
    timer->callback = callback;
    timer->context = context;
}

void timer_start(struct timer *timer, unsigned milliseconds)
{
    struct timeval delay = {milliseconds / 1000, (suseconds_t)(milliseconds % 1000) * 1000};
    if (milliseconds) {
        event_add(&timer->event, &delay);
    } else {
        event_del(&timer->event);
        event_active(&timer->event, EV_TIMEOUT, 0);
    }
}

void timer_yield(struct timer *timer)
{
    event_add(&timer->event, &(struct timeval){0});
}

bool timer_start_towards(struct timer *timer, int64_t wall_milliseconds)
{
    enum { STEP_MS = 10000 };
    int64_t left = wall_milliseconds - clock_wall_milliseconds();
    if (left > 0)
        timer_start(timer, left < STEP_MS ? (unsigned)left : STEP_MS);
    return left > 0;
}

bool timer_running(const struct timer *timer)
{
    return event_pending(&timer->event, EV_TIMEOUT, NULL);
}

void timer_stop(struct timer *timer)
{
    event_del(&timer->event);
}
