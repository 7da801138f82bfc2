/*
 * Preloaded into a gateway, this adds the seconds in a shared file to every clock, and can stop
 * them. libfaketime will not do: it consults the environment and opens files, and a worker can do
 * neither.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { CLOCK_COUNT = 8, NANOSECONDS = 1000000000 };

static const volatile struct {
    int64_t offset;
    int64_t stopped_at[CLOCK_COUNT]; /* in nanoseconds, or 0 for one that runs */
} * shared;

__attribute__((constructor)) static void map_file(void)
{
    const char *path = getenv("CLOCK_OFFSET_FILE");
    int fd = path ? open(path, O_RDONLY) : -1;
    shared = mmap(NULL, sizeof *shared, PROT_READ, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        abort();
    close(fd);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    int64_t stopped = shared && clock >= 0 && clock < CLOCK_COUNT ? shared->stopped_at[clock] : 0;
    if (stopped)
        *now = (struct timespec){stopped / NANOSECONDS, stopped % NANOSECONDS};
    now->tv_sec += shared ? shared->offset : 0;
    return result;
}

time_t time(time_t *result)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    if (result)
        *result = now.tv_sec;
    return now.tv_sec;
}
