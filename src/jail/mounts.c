#include "jail/mounts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "jail/freeze.h"
#include "jail/tree.h"

static const char *new_stage_name(struct mounts *mounts, struct arena *arena)
{
    return arena_printf(arena, "%u", ++mounts->staged_count);
}

/* Makes an empty file or folder on the stage, and the folders above it. */
static bool stage_empty(const struct mounts *mounts, struct arena *arena, const char *name,
                        bool folder)
{
    if (strchr(name, '/') && !stage_empty(mounts, arena, path_folder(arena, name), true))
        return false;
    int made = folder ? mkdirat(mounts->stage, name, 0755)
                      : mknodat(mounts->stage, name, S_IFREG | 0600, 0);
    return made == 0 || errno == EEXIST;
}

/* Puts what `source` is now at `name` inside the staged folder that covers `folder`. */
static bool bring_back(const struct mounts *mounts, const char *staged, const char *folder,
                       const char *name, int covered_folder)
{
    SCOPED_ARENA arena = {0};
    const char *placeholder = arena_printf(&arena, "%s/%s", staged, name);
    struct stat status;
    if (fstatat(covered_folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT || errno == EACCES;
    if (S_ISLNK(status.st_mode)) {
        char target[PATH_MAX] = {0};
        return readlinkat(covered_folder, name, target, sizeof target - 1) > 0 &&
               symlinkat(target, mounts->stage, placeholder) == 0;
    }
    SCOPED_FD tree = tree_clone(covered_folder, name);
    return tree >= 0 && stage_empty(mounts, &arena, placeholder, S_ISDIR(status.st_mode)) &&
           tree_attach(tree, arena_printf(&arena, "%s/%s", folder, name));
}

static bool show_staged(const struct mounts *mounts, const struct shown_file *shown)
{
    SCOPED_FD tree = tree_clone(mounts->stage, shown->staged);
    return tree_attach(tree, shown->path);
}

static bool cover(struct mounts *mounts, const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES;
    if (status.st_dev == mounts->stage_device)
        return true;

    VECTOR_EACH (shown, &mounts->shown)
        if (strcmp(shown->path, path) == 0 && !S_ISDIR(status.st_mode))
            return show_staged(mounts, shown) || errno == ENOENT;

    SCOPED_ARENA arena = {0};
    SCOPED_FD original = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    const char *staged = new_stage_name(mounts, &arena);
    if (!stage_empty(mounts, &arena, staged, S_ISDIR(status.st_mode)) ||
        !tree_attach_read_only(mounts->stage, staged, path))
        return errno == ENOENT; /* it has just been replaced again, and another signal is due */
    VECTOR_EACH (exposed, &mounts->hidden->exposed)
        if (path_within(*exposed, path) && strcmp(*exposed, path) != 0 &&
            !bring_back(mounts, staged, path, *exposed + strlen(path) + 1, original))
            return false;
    return true;
}

/* Covers a folder with the staged one, and brings back all that is in it but `left_out`. */
static bool rebuild(const struct mounts *mounts, const char *staged, const char *folder,
                    const char *left_out)
{
    SCOPED_ARENA arena = {0};
    SCOPED_FD original = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (original < 0 && errno == ENOENT)
        return true; /* it lies under a cover */
    DIR *listing = opendir(folder);
    bool rebuilt = original >= 0 && stage_empty(mounts, &arena, staged, true) &&
                   tree_attach_read_only(mounts->stage, staged, folder);
    for (const struct dirent *entry; rebuilt && listing && (entry = readdir(listing));) {
        struct slice name = slice_of(entry->d_name);
        if (!slice_is(name, ".") && !slice_is(name, "..") && !slice_is(name, left_out))
            rebuilt = bring_back(mounts, staged, folder, entry->d_name, original);
    }
    int cause = errno;
    if (listing)
        closedir(listing);
    errno = cause;
    return rebuilt;
}

/* Shows the file's folder as it is now, without the file. Whatever takes its name stays unseen. */
static bool seal(struct mounts *mounts, const char *path)
{
    SCOPED_ARENA arena = {0};
    const char *staged = new_stage_name(mounts, &arena);
    VECTOR_EACH (masked, &mounts->hidden->masked)
        if (strcmp(*masked, path) == 0 &&
            !stage_empty(mounts, &arena, arena_printf(&arena, "%s/%s", staged, path_name(path)),
                         false))
            return false;
    return rebuild(mounts, staged, path_folder(&arena, path), path_name(path));
}

/* dnotify, because closing an inotify descriptor would add some 10 ms to every run. */
static void watch_folder(struct mounts *mounts, const char *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && errno == ENOENT)
        return; /* it lies under a cover */
    mounts->watching &= folder >= 0 && fcntl(folder, F_NOTIFY, DN_CREATE | DN_MULTISHOT) == 0;
}

static void watch_folders_above(struct mounts *mounts, struct arena *arena, const char *path)
{
    while (strcmp(path, "/") != 0)
        watch_folder(mounts, path = path_folder(arena, path));
}

static void watch_for_replacements(struct mounts *mounts)
{
    SCOPED_ARENA arena = {0};
    /* The stage holds the sandbox's own /etc/hosts, and a change to that is reported. */
    int stage = openat(mounts->stage, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    mounts->watching = stage >= 0 && fcntl(stage, F_NOTIFY, DN_MODIFY | DN_MULTISHOT) == 0;
    text_list folders = {0};
    VECTOR_EACH (path, &mounts->hidden->covered)
        hidden_add(&arena, &folders, path_folder(&arena, *path));
    VECTOR_EACH (path, &mounts->hidden->guarded)
        hidden_add(&arena, &folders, path_folder(&arena, *path));
    VECTOR_EACH (folder, &folders)
        watch_folder(mounts, *folder);
    VECTOR_EACH (path, &mounts->hidden->followed) {
        const char *real = path_real(&arena, *path);
        watch_folders_above(mounts, &arena, *path);
        if (real && strcmp(real, *path) != 0)
            watch_folders_above(mounts, &arena, real);
    }
}

/* Covers the file that a secret's path leads to now: a link or a folder on the way may be new. */
static bool follow(struct mounts *mounts, const char *path)
{
    SCOPED_ARENA arena = {0};
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    SCOPED_FD file = (int)syscall(SYS_openat2, mounts->uncovered, path, &how, sizeof how);
    char real[PATH_MAX] = {0};
    struct stat status;
    if (file < 0 ||
        readlink(arena_printf(&arena, "/proc/self/fd/%d", file), real, sizeof real - 1) <= 0 ||
        lstat(real, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_dev == mounts->stage_device)
        return true;

    watch_folder(mounts, path_folder(&arena, real));
    if (!cover(mounts, real))
        return false;
    say("warning: the secret's file %s is now %s, which the command could read until now", path,
        real);
    return true;
}

static bool cover_all(struct mounts *mounts, struct error *error)
{
    VECTOR_EACH (path, &mounts->hidden->covered)
        if (!cover(mounts, *path))
            return FAIL(error, "cannot hide %s: %m", *path);
    return true;
}

bool mounts_restore(struct mounts *mounts, struct error *error)
{
    if (!freeze_files(mounts->hidden, error) || !cover_all(mounts, error))
        return false;
    VECTOR_EACH (path, &mounts->hidden->followed)
        if (!follow(mounts, *path))
            return FAIL(error, "cannot hide %s: %m", *path);
    return true;
}

static bool stage_file(const struct mounts *mounts, const char *name, struct slice contents)
{
    SCOPED_FD file = openat(mounts->stage, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    return file >= 0 && file_write_all(file, contents);
}

bool mounts_show(struct mounts *mounts, const char *path, struct slice contents,
                 struct error *error)
{
    struct stat status;
    if (lstat(path, &status) != 0 || S_ISDIR(status.st_mode))
        return true;
    struct shown_file *shown = VECTOR_ADD(&mounts->arena, &mounts->shown);
    *shown = (struct shown_file){arena_text(&mounts->arena, slice_of(path)),
                                 new_stage_name(mounts, &mounts->arena)};
    return (stage_file(mounts, shown->staged, contents) && show_staged(mounts, shown)) ||
           FAIL(error, "cannot give the sandbox its own %s: %m", path);
}

/* A working folder would stay on the old mounts, out of reach of the covers that come later. */
static bool may_rebuild(struct arena *arena, const char *folder)
{
    const char *working = path_real(arena, ".");
    return folder && strchr(folder + 1, '/') && !(working && path_within(working, folder));
}

bool mounts_add(struct mounts *mounts, const char *path, struct slice contents, struct error *error)
{
    SCOPED_ARENA arena = {0};
    const char *missing = path, *above = path_folder(&arena, path);
    while (access(above, F_OK) != 0 && strcmp(above, "/") != 0)
        above = path_folder(&arena, missing = above);
    const char *folder = path_real(&arena, arena_printf(&arena, "%s/", above));
    if (!may_rebuild(&arena, folder))
        return true;

    const char *staged = new_stage_name(mounts, &arena);
    const char *file = arena_printf(&arena, "%s%s", staged, path + strlen(above));
    return (stage_empty(mounts, &arena, path_folder(&arena, file), true) &&
            stage_file(mounts, file, contents) &&
            rebuild(mounts, staged, folder, path_name(missing))) ||
           FAIL(error, "cannot give the sandbox its own %s: %m", path);
}

static bool show_name_files(struct mounts *mounts, struct error *error)
{
    char hostname[HOST_NAME_MAX + 1] = "localhost";
    gethostname(hostname, sizeof hostname - 1);
    SCOPED_BUFFER hosts = {0};
    buffer_printf(&hosts,
                  "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n127.0.1.1 %s\n",
                  hostname);
    return mounts_show(mounts, "/etc/hosts", buffer_slice(&hosts), error) &&
           mounts_show(mounts, "/etc/resolv.conf", SLICE("nameserver 127.0.0.1\noptions edns0\n"),
                       error);
}

/* The stage is mounted on /proc, and the new /proc on top of it. */
static bool mount_stage_and_proc(struct mounts *mounts, struct error *error)
{
    unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    struct stat status;
    if (mount("exitgate", "/proc", "tmpfs", flags, "mode=0700,size=64m") != 0 ||
        (mounts->stage = open("/proc", O_PATH | O_CLOEXEC)) < 0 ||
        fstat(mounts->stage, &status) != 0)
        return FAIL(error, "cannot mount in the sandbox: %m");
    mounts->stage_device = status.st_dev;
    return mount("proc", "/proc", "proc", flags, NULL) == 0 ||
           FAIL(error,
                "cannot mount the sandbox's /proc: %m; in a container, /proc must be unmasked");
}

/* The kernel lets uid 0 write these with no capability, and some name programs for it to run. */
static bool protect_kernel_settings(struct error *error)
{
    static const char *const PATHS[] = {"/proc/sys", "/proc/sysrq-trigger", "/proc/irq",
                                        "/proc/bus", "/sys"};
    for (size_t i = 0; geteuid() == 0 && i < COUNT_OF(PATHS); i++)
        if (access(PATHS[i], F_OK) == 0 && !tree_attach_read_only(AT_FDCWD, PATHS[i], PATHS[i]))
            return FAIL(error, "cannot make %s read-only: %m", PATHS[i]);
    return true;
}

/* The old working folder is on the mounts as they were, and ".." from it would lead under the
 * covers. */
static bool enter_again(const char *folder, bool was_reachable, const struct hidden *hidden,
                        struct error *error)
{
    if (chdir(folder) == 0)
        return true;
    bool under_cover = was_reachable || hidden->writable.count;
    VECTOR_EACH (path, &hidden->covered)
        under_cover |= path_within(folder, *path);
    return !under_cover || FAIL(error, "the working folder %s is hidden; use --expose", folder);
}

bool mounts_set_up(struct mounts *mounts, const struct hidden *hidden, struct error *error)
{
    *mounts = (struct mounts){.stage = -1, .uncovered = -1, .hidden = hidden};
    char folder[PATH_MAX];
    if (!getcwd(folder, sizeof folder))
        return FAIL(error, "cannot find the working folder: %m");
    bool reachable = access(folder, X_OK) == 0;

    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) != 0)
        return FAIL(error, "cannot mount in the sandbox: %m");
    if (hidden->followed.count && (mounts->uncovered = tree_clone(AT_FDCWD, "/")) < 0)
        return FAIL(error, "cannot follow the secrets' files: %m");
    if (!freeze_tree(hidden, folder, error) || !mount_stage_and_proc(mounts, error) ||
        !freeze_names(hidden, mounts->stage, error) || !protect_kernel_settings(error))
        return false;
    watch_for_replacements(mounts);
    /* Covers come first: a sealed folder is on the stage too, and would pass for a covered one. */
    if (!freeze_files(hidden, error) || !cover_all(mounts, error))
        return false;
    VECTOR_EACH (path, &hidden->sealed)
        if (!seal(mounts, *path))
            return FAIL(error, "cannot hide %s: %m", *path);
    return mounts_restore(mounts, error) && show_name_files(mounts, error) &&
           enter_again(folder, reachable, hidden, error);
}
