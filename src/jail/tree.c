#include "jail/tree.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "base/file.h"

int tree_clone(int folder, const char *name)
{
    return open_tree(folder, name,
                     OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW);
}

bool tree_attach(int tree, const char *path)
{
    return tree >= 0 && move_mount(tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

bool tree_attach_read_only(int folder, const char *name, const char *path)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    SCOPED_FD tree = tree_clone(folder, name);
    return tree >= 0 &&
           mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &read_only, sizeof read_only) ==
               0 &&
           tree_attach(tree, path);
}
