/* Works out which files the command may not change, since something outside will act on them. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "jail/hidden.h"

enum { LINK_LIMIT = 40 };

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
    if (is_link || path_has_type(step, S_IFDIR))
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
    if (!real || !(path_has_type(real, S_IFREG) || path_has_type(real, S_IFDIR)))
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
        bool found = folder[0] == '/' && path_has_type(path, S_IFREG) && access(path, X_OK) == 0;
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

/* Where a shell's text is, as it is read. */
struct script {
    struct arena *arena;
    struct hidden *hidden;
    const char *folder;
    bool changes_folder; /* the last word was `cd` */
};

static const char SEPARATORS[] = " \t\n;&|<>()`=";

/* Only variables that name folders: another may hold a secret, and this memory is inherited. */
static bool expand(const struct script *script, struct slice *rest, struct buffer *word)
{
    static const char *const NAMES[] = {"HOME", "PWD", "XDG_CONFIG_HOME", "XDG_DATA_HOME"};
    for (size_t i = 0; rest->data[0] == '$' && i < COUNT_OF(NAMES); i++) {
        if (slice_drop_prefix(rest, arena_printf(script->arena, "$%s", NAMES[i])) ||
            slice_drop_prefix(rest, arena_printf(script->arena, "${%s}", NAMES[i]))) {
            buffer_add_text(word, strcmp(NAMES[i], "PWD") == 0 ? script->folder : getenv(NAMES[i]));
            return true;
        }
    }
    return false;
}

static const char *take_word(const struct script *script, struct slice *rest)
{
    SCOPED_BUFFER word = {0};
    for (char quote = 0; rest->size;) {
        if (expand(script, rest, &word))
            continue;
        char byte = rest->data[0];
        *rest = slice_skip(*rest, 1);
        if (!quote && strchr(SEPARATORS, byte))
            break;
        if (byte == '\\' && !quote) {
            buffer_add(&word, slice_head(*rest, 1));
            *rest = slice_skip(*rest, 1);
        } else if (quote ? byte == quote : byte == '"' || byte == '\'') {
            quote = (char)(quote ? 0 : byte);
        } else {
            buffer_add_byte(&word, byte);
        }
    }
    return arena_text(script->arena, buffer_slice(&word));
}

/* The shell's grammar is not followed: any word may be a program, a script, or more of its text. */
static void guard_word(struct script *script, const char *word, int depth)
{
    const char *path = path_resolve(script->arena, script->folder, word);
    if (script->changes_folder && path_has_type(path, S_IFDIR))
        script->folder = path;
    script->changes_folder = strcmp(word, "cd") == 0;
    if (path_has_type(path, S_IFREG))
        hidden_guard(script->arena, script->hidden, path);
    if (!strchr(word, '/'))
        guard_program(script->arena, script->hidden, slice_of(word));
    for (struct slice rest = slice_of(word); depth && rest.size;) {
        const char *part = take_word(script, &rest);
        if (part[0] && strcmp(part, word) != 0)
            guard_word(script, part, depth - 1);
    }
}

void hidden_guard_command(struct arena *arena, struct hidden *hidden,
                          const struct source_config *source)
{
    enum { QUOTING_DEPTH = 4 };
    struct script script = {arena, hidden, source->folder};
    VECTOR_EACH (argument, &source->command)
        if (*argument && **argument)
            guard_word(&script, *argument, QUOTING_DEPTH);
}

const char *hidden_safe_search_path(struct arena *arena, const struct hidden *hidden)
{
    SCOPED_BUFFER safe = {0};
    for (struct slice rest = slice_of(getenv("PATH")), entry; slice_next(&rest, ':', &entry);) {
        const char *folder = arena_text(arena, entry), *real = path_real(arena, folder);
        if (may_be_guarded(arena, folder) ||
            (real && folder[0] == '/' && text_list_has(&hidden->guarded, slice_of(real))))
            buffer_printf(&safe, "%s%s", buffer_size(&safe) ? ":" : "", folder);
    }
    return buffer_size(&safe) ? arena_text(arena, buffer_slice(&safe)) : "/usr/bin:/bin";
}

/* `run.write` */

bool hidden_plan_writes(struct arena *arena, struct hidden *hidden, const text_list *folders,
                        struct error *error)
{
    VECTOR_EACH (folder, folders) {
        const char *real = path_real(arena, *folder);
        if (!real || !path_has_type(real, S_IFDIR) || !real[1])
            return FAIL(error, "the command cannot be let write to %s, which is %s", *folder,
                        real && !real[1] ? "everything" : "no folder");
        hidden_add(arena, &hidden->writable, real);
        hidden_guard_repositories(arena, hidden, real);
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
