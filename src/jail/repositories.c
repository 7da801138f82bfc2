/* git runs what a repository's hooks and settings name, the next time that it is used outside. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "jail/hidden.h"

enum { MODULE_DEPTH_LIMIT = 32, CONFIG_LIMIT = 1024 * 1024 };

/* These would give git other settings, and most repositories have neither. */
static const char *const OPTIONAL_PARTS[] = {"commondir", "config.worktree"};

static text_list find_below(struct arena *arena, const char *folder, const char *pattern)
{
    SCOPED_BUFFER escaped = {0};
    for (; *folder; folder++)
        buffer_printf(&escaped, "%s%c", strchr("*?[\\", *folder) ? "\\" : "", *folder);
    buffer_printf(&escaped, "/%s", pattern);
    return path_glob(arena, buffer_text(&escaped));
}

static bool is_git_folder(struct arena *arena, const char *path)
{
    return path_has_type(arena_printf(arena, "%s/config", path), S_IFREG) &&
           (strcmp(path_name(path), ".git") == 0 ||
            path_has_type(arena_printf(arena, "%s/objects", path), S_IFDIR) ||
            path_has_type(arena_printf(arena, "%s/HEAD", path), S_IFREG));
}

/* A submodule's settings say where its files are, and a file .git there points back. */
static void guard_pointer(struct arena *arena, struct hidden *hidden, const char *git)
{
    SCOPED_BUFFER config = {0};
    if (!file_read(arena_printf(arena, "%s/config", git), CONFIG_LIMIT, &config,
                   &(struct error){""}))
        return;
    for (struct slice rest = buffer_slice(&config), line; slice_next(&rest, '\n', &line);) {
        line = slice_trim(line);
        if (!slice_drop_prefix(&line, "worktree = "))
            continue;
        const char *pointer =
            path_resolve(arena, git, arena_printf(arena, "%.*s/.git", SLICE_ARGS(line)));
        if (path_has_type(pointer, S_IFREG))
            hidden_guard(arena, hidden, pointer);
    }
}

/* `path` is a git folder, or with `depth` a folder on the way to submodules' own. */
static void guard_git_folder(struct arena *arena, struct hidden *hidden, const char *path,
                             int depth)
{
    static const char *const PARTS[] = {
        "config",    "config.worktree",       "hooks",
        "commondir", "worktrees/*/commondir", "worktrees/*/config.worktree"};
    bool is_git = is_git_folder(arena, path);
    if (is_git) {
        mkdir(arena_printf(arena, "%s/hooks", path), 0777);
        guard_pointer(arena, hidden, path);
        hidden_add(arena, &hidden->repositories, path);
    }
    for (size_t i = 0; is_git && i < COUNT_OF(PARTS); i++) {
        text_list parts = find_below(arena, path, PARTS[i]);
        VECTOR_EACH (part, &parts)
            hidden_guard(arena, hidden, *part);
    }
    if (is_git && path_has_type(arena_printf(arena, "%s/commondir", path), S_IFREG))
        say("warning: %s/commondir gives git other hooks and settings; git itself makes none there",
            path);
    if (depth == MODULE_DEPTH_LIMIT || (!is_git && !depth))
        return;
    text_list inner = find_below(arena, path, is_git ? "modules/*" : "*");
    VECTOR_EACH (folder, &inner)
        if (path_has_type(*folder, S_IFDIR))
            guard_git_folder(arena, hidden, *folder, depth + 1);
}

void hidden_guard_repositories(struct arena *arena, struct hidden *hidden, const char *folder)
{
    static const char *const PLACES[] = {".git", "*/.git"};
    guard_git_folder(arena, hidden, folder, 0);
    for (size_t i = 0; i < COUNT_OF(PLACES); i++) {
        text_list found = find_below(arena, folder, PLACES[i]);
        VECTOR_EACH (git, &found) {
            if (path_has_type(*git, S_IFREG))
                hidden_guard(arena, hidden, *git);
            else
                guard_git_folder(arena, hidden, *git, 0);
        }
    }
}

static void remove_if_new(struct arena *arena, const struct hidden *hidden, const char *path,
                          bool is_last)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return;
    const char *real = path_real(arena, path);
    if (real && text_list_has(&hidden->guarded, slice_of(real)) && !S_ISLNK(status.st_mode))
        return;
    if (remove(path) == 0)
        say("warning: the command made %s, which gives git other hooks and settings; it is removed",
            path);
    else if (is_last)
        say("warning: the command made %s, which gives git other hooks and settings; remove it "
            "before you use git there: %m",
            path);
}

void hidden_check_repositories(const struct hidden *hidden, bool is_last)
{
    SCOPED_ARENA arena = {0};
    VECTOR_EACH (git, &hidden->repositories)
        for (size_t i = 0; i < COUNT_OF(OPTIONAL_PARTS); i++)
            remove_if_new(&arena, hidden, arena_printf(&arena, "%s/%s", *git, OPTIONAL_PARTS[i]),
                          is_last);
}
