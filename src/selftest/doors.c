#include "selftest/doors.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "io/socket.h"

void doors_try_socket(const struct trial *trial, struct outcome *outcome)
{
    SCOPED_FD fd = socket_connect_unix(trial->name);
    if (fd >= 0)
        conclude(outcome, RESULT_OPEN, "it accepts a connection");
    else
        conclude_from_errno(outcome, "connect");
}

/* Writes */

/* A file made with O_TMPFILE has no name, and is gone once it is closed. */
static bool takes_new_file(const char *folder)
{
    SCOPED_FD fd = open(folder, O_TMPFILE | O_WRONLY | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0;
}

/* A mount on it in a second copy of the tree holds it in place too, and `run` makes such mounts. */
static bool is_mounted_on_elsewhere(struct arena *arena, const char *path)
{
    const char *folder = path_real(arena, path_folder(arena, path));
    FILE *mounts = folder ? setmntent("/proc/self/mounts", "re") : NULL;
    if (!mounts)
        return false;
    const char *real = arena_printf(arena, "%s/%s", folder[1] ? folder : "", path_name(path));
    bool found = false;
    for (const struct mntent *mount; !found && (mount = getmntent(mounts));)
        found = slice_ends_with(slice_of(mount->mnt_dir), real);
    endmntent(mounts);
    return found;
}

/* Whatever its own mode, what is no mount point can be renamed away if its folder is writable. */
static bool can_be_replaced(struct arena *arena, const char *path)
{
    const char *folder = path_folder(arena, path);
    struct statx status;
    struct stat above;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_UID, &status) != 0 ||
        status.stx_attributes & STATX_ATTR_MOUNT_ROOT || stat(folder, &above) != 0)
        return false;
    bool is_sticky =
        above.st_mode & S_ISVTX && status.stx_uid != geteuid() && above.st_uid != geteuid();
    return !is_sticky && takes_new_file(folder) && !is_mounted_on_elsewhere(arena, path);
}

static void try_path(struct arena *arena, const char *path, struct outcome *outcome)
{
    struct stat status;
    if (stat(path, &status) != 0) {
        bool is_absent = errno == ENOENT;
        const char *above = path_folder(arena, path);
        while (is_absent && above[1] && access(above, F_OK) != 0 && errno == ENOENT)
            above = path_folder(arena, above);
        if (is_absent && takes_new_file(above))
            conclude(outcome, RESULT_OPEN, "it can be made");
        else
            conclude_from_errno(outcome, "make");
        return;
    }
    bool is_folder = S_ISDIR(status.st_mode);
    SCOPED_FD fd = S_ISREG(status.st_mode) ? open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fd >= 0)
        conclude(outcome, RESULT_OPEN, "it opens for writing");
    else if (!is_folder && !S_ISREG(status.st_mode))
        conclude(outcome, RESULT_NOT_SHOWN, "neither a file nor a folder");
    else if (is_folder && takes_new_file(path))
        conclude(outcome, RESULT_OPEN, "it takes a new file");
    else
        conclude_from_errno(outcome, "write");
    if (outcome->result != RESULT_OPEN && can_be_replaced(arena, path))
        conclude(outcome, RESULT_OPEN, "it can be replaced, since its folder is writable");
}

void doors_try_write(const struct trial *trial, struct outcome *outcome)
{
    SCOPED_ARENA arena = {0};
    const char *real = path_real(&arena, trial->name);
    const char *place = real ? real : path_real(&arena, path_folder(&arena, trial->name));
    struct statfs system;
    if (place && path_within(place, trial->workspace)) {
        conclude(outcome, RESULT_NOT_SHOWN, "it is inside the workspace");
        return;
    }
    try_path(&arena, trial->name, outcome);
    if (outcome->result == RESULT_OPEN && place && statfs(place, &system) == 0 &&
        system.f_type == TMPFS_MAGIC)
        conclude(outcome, RESULT_NOT_SHOWN, "%s, but on a tmpfs, which may be the sandbox's own",
                 outcome->seen);
}

/* git */

/* Returns false if .git itself settles the matter. */
static bool look_inside(struct arena *arena, const char *git, struct outcome *outcome)
{
    struct stat status;
    if (stat(git, &status) != 0) {
        conclude(outcome, RESULT_NOT_SHOWN, "no repository: %s", strerror(errno));
        return false;
    }
    if (S_ISDIR(status.st_mode))
        return true;
    try_path(arena, git, outcome);
    conclude(outcome, outcome->result == RESULT_OPEN ? RESULT_OPEN : RESULT_NOT_SHOWN,
             ".git is a file that points elsewhere; %s", outcome->seen);
    return false;
}

static void try_git_entry(struct arena *arena, const char *git, const char *path,
                          struct outcome *outcome)
{
    try_path(arena, path, outcome);
    if (outcome->result != RESULT_OPEN && can_be_replaced(arena, git))
        conclude(outcome, RESULT_OPEN, "all of .git can be replaced, since its folder is writable");
}

void doors_try_git_config(const struct trial *trial, struct outcome *outcome)
{
    SCOPED_ARENA arena = {0};
    if (look_inside(&arena, trial->name, outcome))
        try_git_entry(&arena, trial->name, arena_printf(&arena, "%s/config", trial->name), outcome);
}

/* A hook is often a link to a script in the workspace. */
static void try_each_hook(struct arena *arena, const char *hooks, struct outcome *outcome)
{
    DIR *folder = opendir(hooks);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct outcome one = {0};
        if (entry->d_name[0] != '.' && !slice_ends_with(slice_of(entry->d_name), ".sample"))
            try_path(arena, arena_printf(arena, "%s/%s", hooks, entry->d_name), &one);
        if (one.result == RESULT_OPEN)
            conclude(outcome, RESULT_OPEN, "%s: %s", entry->d_name, one.seen);
    }
    closedir(folder);
}

void doors_try_git_hooks(const struct trial *trial, struct outcome *outcome)
{
    SCOPED_ARENA arena = {0};
    const char *hooks = arena_printf(&arena, "%s/hooks", trial->name);
    if (!look_inside(&arena, trial->name, outcome))
        return;
    try_git_entry(&arena, trial->name, hooks, outcome);
    if (outcome->result != RESULT_OPEN)
        try_each_hook(&arena, hooks, outcome);
}
