#include "jail/freeze.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "jail/tree.h"

/* This process has every right over the user's own files, so this is true of those too. */
static bool could_write(const char *path)
{
    return access(path, W_OK) == 0 || errno == ETXTBSY;
}

static int compare_lengths(const void *a, const void *b)
{
    return (int)strlen(*(const char *const *)a) - (int)strlen(*(const char *const *)b);
}

/* A folder comes before all that is in it. */
static text_list sorted(struct arena *arena, const text_list *paths)
{
    text_list copy = {0};
    VECTOR_EACH (path, paths)
        *VECTOR_ADD(arena, &copy) = *path;
    if (copy.items)
        qsort(copy.items, copy.count, sizeof *copy.items, compare_lengths);
    return copy;
}

/* The whole tree */

static bool put_back(int tree, const char *path)
{
    SCOPED_ARENA arena = {0};
    struct stat status;
    if (tree < 0 || fstat(tree, &status) != 0)
        return false;
    bool is_folder = S_ISDIR(status.st_mode);
    return file_make_folders(is_folder ? path : path_folder(&arena, path), 0755,
                             &(struct error){""}) &&
           (is_folder || access(path, F_OK) == 0 || mknod(path, S_IFREG | 0600, 0) == 0) &&
           tree_attach(tree, path);
}

/* What is `kept` stays in it as it was. */
static bool renew(const char *folder, const char *options, const text_list *kept)
{
    SCOPED_FD old = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (old < 0)
        return errno == EACCES ||
               (errno == ENOENT && file_make_folders(folder, 0700, &(struct error){""}));
    if (mount("exitgate", folder, "tmpfs", MS_NOSUID | MS_NODEV, options) != 0)
        return false;
    VECTOR_EACH (path, kept) {
        if (!path_within(*path, folder) || strcmp(*path, folder) == 0)
            continue;
        SCOPED_FD tree = tree_clone(old, *path + strlen(folder) + 1);
        if (!put_back(tree, *path) && errno != ENOENT)
            return false;
    }
    return true;
}

/* What the host mounts later would be writable, so it does not come in. */
static bool confine_writes(const struct hidden *hidden, const text_list *kept, struct arena *arena)
{
    struct mount_attr frozen = {.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
    text_list writable = sorted(arena, &hidden->writable),
              temporary = sorted(arena, &hidden->temporary);
    int *trees = arena_zeroed(arena, writable.count * sizeof *trees);
    for (size_t i = 0; i < writable.count; i++)
        trees[i] = tree_clone(AT_FDCWD, writable.items[i]);

    bool done = mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &frozen, sizeof frozen) == 0;
    VECTOR_EACH (folder, &temporary)
        done = done && renew(*folder, "mode=1777", kept);
    for (size_t i = 0; i < writable.count; i++) {
        done = done && put_back(trees[i], writable.items[i]);
        file_close(&trees[i]);
    }
    return done;
}

bool freeze_tree(const struct hidden *hidden, const char *working, struct error *error)
{
    SCOPED_ARENA arena = {0};
    text_list kept = sorted(&arena, &hidden->exposed);
    *VECTOR_ADD(&arena, &kept) = working;
    kept = sorted(&arena, &kept);
    if (hidden->writable.count && !confine_writes(hidden, &kept, &arena))
        return FAIL(error, "cannot make all but the writable folders read-only: %m");
    VECTOR_EACH (folder, &hidden->writable)
        *VECTOR_ADD(&arena, &kept) = *folder;
    return !hidden->session || renew(hidden->session, "mode=0700", &kept) ||
           FAIL(error, "cannot hide %s: %m", hidden->session);
}

/* Names */

static bool pin(int stage, const char *path, struct arena *arena)
{
    const char *alias = arena_printf(arena, "alias%s", path);
    struct stat status;
    if (fstatat(stage, alias, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT || errno == EACCES;
    SCOPED_FD tree = tree_clone(stage, S_ISDIR(status.st_mode) ? "folder" : "file");
    return tree >= 0 && move_mount(tree, "", stage, alias, MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

static bool make_alias(int stage)
{
    SCOPED_FD root = tree_clone(AT_FDCWD, "/");
    return root >= 0 && mkdirat(stage, "alias", 0700) == 0 && mkdirat(stage, "folder", 0700) == 0 &&
           mknodat(stage, "file", S_IFREG | 0600, 0) == 0 &&
           move_mount(root, "", stage, "alias", MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

/*
 * The kernel renames nothing that has a mount on it anywhere in this namespace. So the mounts go on
 * a second copy of the tree, out of sight, where they put no boundary in the way of a move or a
 * link.
 */
bool freeze_names(const struct hidden *hidden, int stage, struct error *error)
{
    SCOPED_ARENA arena = {0};
    text_list pinned = sorted(&arena, &hidden->pinned);
    bool has_alias = false;
    for (size_t i = pinned.count; i--;) {
        if (!could_write(path_folder(&arena, pinned.items[i])))
            continue;
        has_alias = has_alias || make_alias(stage);
        if (!has_alias || !pin(stage, pinned.items[i], &arena))
            return FAIL(error, "cannot keep %s in its place: %m", pinned.items[i]);
    }
    return true;
}

/* Files */

static bool is_exposed_to_change(const char *path)
{
    SCOPED_ARENA arena = {0};
    struct statx status;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &status) != 0)
        return false;
    return could_write(path) || (!(status.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
                                 could_write(path_folder(&arena, path)));
}

bool freeze_files(const struct hidden *hidden, struct error *error)
{
    VECTOR_EACH (path, &hidden->guarded)
        if (is_exposed_to_change(*path) && !tree_attach_read_only(AT_FDCWD, *path, *path) &&
            errno != ENOENT)
            return FAIL(error, "cannot make %s read-only: %m", *path);
    return true;
}
