/* Works out which files the command may not change, since something outside will act on them. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "jail/hidden.h"

enum { LINK_LIMIT = 40 };

static bool has_type(const char *path, mode_t type)
{
    struct stat status;
    return stat(path, &status) == 0 && (status.st_mode & S_IFMT) == type;
}

/* Walks the path as the kernel does, and pins each folder and link on the way. */
static void pin_steps(struct arena *arena, struct hidden *hidden, const char *path, int *links_left)
{
    const char *folder = path_folder(arena, path), *name = path_name(path);
    if (strcmp(path, "/") == 0)
        return;
    pin_steps(arena, hidden, folder, links_left);
    const char *real_folder = path_real(arena, folder);
    if (!real_folder || !name[0] || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
        path_within(real_folder, "/proc"))
        return;

    const char *step = arena_printf(arena, "%s/%s", real_folder[1] ? real_folder : "", name);
    char target[PATH_MAX] = {0};
    bool is_link = readlink(step, target, sizeof target - 1) > 0;
    if (is_link || has_type(step, S_IFDIR))
        hidden_add(arena, &hidden->pinned, step);
    if (is_link && (*links_left)-- > 0)
        pin_steps(arena, hidden,
                  target[0] == '/' ? arena_text(arena, slice_of(target))
                                   : arena_printf(arena, "%s/%s", real_folder, target),
                  links_left);
}

void hidden_pin(struct arena *arena, struct hidden *hidden, const char *path)
{
    const char *working = path[0] == '/' ? "" : path_real(arena, ".");
    if (working)
        pin_steps(arena, hidden,
                  path[0] == '/' ? path : arena_printf(arena, "%s/%s", working, path),
                  &(int){LINK_LIMIT});
}

void hidden_guard(struct arena *arena, struct hidden *hidden, const char *path)
{
    const char *real = path ? path_real(arena, path) : NULL;
    if (!real || !(has_type(real, S_IFREG) || has_type(real, S_IFDIR)))
        return;
    hidden_add(arena, &hidden->guarded, real);
    hidden_pin(arena, hidden, path);
}

/* Commands */

/* A project's own folder of programs, such as .venv/bin, has to stay writable. */
static bool may_be_guarded(struct arena *arena, const char *folder)
{
    const char *real = folder[0] == '/' ? path_real(arena, folder) : NULL,
               *working = path_real(arena, ".");
    const char *home = path_home() ? path_real(arena, path_home()) : NULL;
    bool in_project = real && working && working[1] && !slice_is(slice_of(home), working) &&
                      path_within(real, working);
    return real && !in_project && !(working && path_within(working, real));
}

static void guard_program(struct arena *arena, struct hidden *hidden, struct slice name)
{
    text_list before = {0};
    for (struct slice rest = slice_of(getenv("PATH")), entry; slice_next(&rest, ':', &entry);) {
        const char *folder = arena_text(arena, entry),
                   *path = arena_printf(arena, "%s/%.*s", folder, SLICE_ARGS(name));
        bool found = folder[0] == '/' && has_type(path, S_IFREG) && access(path, X_OK) == 0;
        if (found || may_be_guarded(arena, folder))
            *VECTOR_ADD(arena, &before) = folder;
        if (!found)
            continue;
        VECTOR_EACH (earlier, &before)
            hidden_guard(arena, hidden, *earlier);
        hidden_guard(arena, hidden, path);
        return;
    }
}

/* A shell's text is not parsed: any word of it may be a program or a script. */
void hidden_guard_command(struct arena *arena, struct hidden *hidden,
                          const struct source_config *source)
{
    VECTOR_EACH (argument, &source->command) {
        const char *whole = *argument ? path_resolve(arena, source->folder, *argument) : "";
        if (has_type(whole, S_IFREG))
            hidden_guard(arena, hidden, whole);
        for (const char *rest = *argument; rest && *rest;) {
            struct slice word = slice_make(rest, strcspn(rest, " \t\n;&|<>()`'\"="));
            rest += word.size + (rest[word.size] != '\0');
            const char *text = slice_drop_prefix(&word, "$HOME/")
                                   ? arena_printf(arena, "~/%.*s", SLICE_ARGS(word))
                                   : arena_text(arena, word);
            const char *path = path_resolve(arena, source->folder, text);
            if (has_type(path, S_IFREG))
                hidden_guard(arena, hidden, path);
            if (word.size && !strchr(text, '/'))
                guard_program(arena, hidden, word);
        }
    }
}

const char *hidden_safe_search_path(struct arena *arena, const struct hidden *hidden)
{
    SCOPED_BUFFER safe = {0};
    for (struct slice rest = slice_of(getenv("PATH")), entry; slice_next(&rest, ':', &entry);) {
        const char *folder = arena_text(arena, entry), *real = path_real(arena, folder);
        if (may_be_guarded(arena, folder) ||
            (real && folder[0] == '/' && hidden_has(&hidden->guarded, real)))
            buffer_printf(&safe, "%s%s", buffer_size(&safe) ? ":" : "", folder);
    }
    return buffer_size(&safe) ? arena_text(arena, buffer_slice(&safe)) : "/usr/bin:/bin";
}

/* `run.write` */

static const char *escape_pattern(struct arena *arena, const char *path)
{
    SCOPED_BUFFER escaped = {0};
    for (; *path; path++)
        buffer_printf(&escaped, "%s%c", strchr("*?[\\", *path) ? "\\" : "", *path);
    return arena_text(arena, buffer_slice(&escaped));
}

/* git runs what these name, the next time that it is used outside. */
static void guard_repository(struct arena *arena, struct hidden *hidden, const char *git)
{
    static const char *const PARTS[] = {
        "config",    "config.worktree",       "hooks",
        "commondir", "worktrees/*/commondir", "worktrees/*/config.worktree"};
    if (has_type(git, S_IFREG))
        hidden_guard(arena, hidden, git);
    if (!has_type(arena_printf(arena, "%s/HEAD", git), S_IFREG))
        return;
    mkdir(arena_printf(arena, "%s/hooks", git), 0777);
    for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
        text_list parts =
            path_glob(arena, arena_printf(arena, "%s/%s", escape_pattern(arena, git), PARTS[i]));
        VECTOR_EACH (part, &parts)
            hidden_guard(arena, hidden, *part);
    }
    hidden_add(arena, &hidden->repositories, git);
}

static void guard_repositories(struct arena *arena, struct hidden *hidden, const char *folder)
{
    static const char *const PLACES[] = {".git", "*/.git", ".git/modules/*", ".git/modules/*/*"};
    for (size_t i = 0; i < COUNT_OF(PLACES); i++) {
        text_list found = path_glob(
            arena, arena_printf(arena, "%s/%s", escape_pattern(arena, folder), PLACES[i]));
        VECTOR_EACH (git, &found)
            if (has_type(*git, S_IFDIR) || strcmp(path_name(*git), ".git") == 0)
                guard_repository(arena, hidden, *git);
    }
}

bool hidden_plan_writes(struct arena *arena, struct hidden *hidden, const text_list *folders,
                        struct error *error)
{
    VECTOR_EACH (folder, folders) {
        const char *real = path_real(arena, *folder);
        if (!real || !has_type(real, S_IFDIR) || !real[1])
            return FAIL(error, "the command cannot be let write to %s, which is %s", *folder,
                        real && !real[1] ? "everything" : "no folder");
        hidden_add(arena, &hidden->writable, real);
        guard_repositories(arena, hidden, real);
    }
    const char *const temporary[] = {"/tmp", "/var/tmp", "/dev/shm", getenv("TMPDIR")};
    for (size_t i = 0; folders->count && i < COUNT_OF(temporary); i++) {
        const char *real = temporary[i] ? path_real(arena, temporary[i]) : NULL;
        VECTOR_EACH (writable, &hidden->writable)
            real = real && path_within(real, *writable) ? NULL : real;
        hidden_add(arena, &hidden->temporary, real && real[1] ? real : NULL);
    }
    return true;
}

void hidden_check_repositories(const struct hidden *hidden)
{
    SCOPED_ARENA arena = {0};
    VECTOR_EACH (git, &hidden->repositories) {
        const char *path = arena_printf(&arena, "%s/commondir", *git),
                   *real = path_real(&arena, path);
        struct stat status;
        if (lstat(path, &status) != 0 ||
            (real && hidden_has(&hidden->guarded, real) && !S_ISLNK(status.st_mode)))
            continue;
        if (remove(path) == 0)
            say("warning: the command made %s, which gives git other hooks and settings; it is "
                "removed",
                path);
        else
            say("warning: the command made %s, which gives git other hooks and settings; remove it "
                "before you use git there: %m",
                path);
    }
}
