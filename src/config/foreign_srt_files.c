/* sandbox-runtime's `filesystem`, as far as `run` can do the same. */
#include <sys/stat.h>

#include "base/file.h"
#include "config/foreign_srt.h"

/* An entry is a path or a pattern, or a map with a path and perhaps `literal`. */
static bool read_entry(const struct node *value, struct slice *path, bool *is_pattern,
                       struct error *error)
{
    const struct node *text = node_get(value, "path") ? node_get(value, "path") : value;
    if (!node_expect_text(text, error))
        return false;
    *path = slice_of(text->text);
    bool literal = foreign_says(value, "literal", "true");
    if (!literal && path->size > strlen("/**"))
        slice_drop_suffix(path, "/**");
    *is_pattern = !literal && strcspn(text->text, "*?[") < path->size;
    return true;
}

/* Ours would start from the policy's folder, wherever that will be, so they are made absolute. */
static const char *anchor(struct srt *srt, const char *path)
{
    struct draft *draft = srt->draft;
    if (path[0] == '/' || strcmp(path, "~") == 0 || slice_starts_with(slice_of(path), "~/"))
        return path;
    const char *folder = path_real(draft->arena, srt->folder);
    if (!folder)
        return NULL;
    if (!draft->runs_now)
        foreign_note(draft, NULL, "relative paths are taken to start from %s", folder);
    return strcmp(path, ".") == 0 ? folder : path_resolve(draft->arena, folder, path);
}

bool srt_read_hidden(void *target, const struct node *value, struct error *error)
{
    struct srt *srt = target;
    struct draft *draft = srt->draft;
    struct slice text;
    bool is_pattern = false;
    if (!read_entry(value, &text, &is_pattern, error))
        return false;
    const char *path = is_pattern ? NULL : anchor(srt, arena_text(draft->arena, text));
    if (path && foreign_can_write(path))
        *VECTOR_ADD(draft->arena, &draft->hide) = path;
    else
        foreign_note(draft, &value->place, "not enforced: `%.*s` is not hidden, being %s",
                     SLICE_ARGS(text), is_pattern ? "a pattern" : "no plain path");
    return true;
}

void srt_add_writable(struct srt *srt, const char *text, const struct place *place)
{
    struct draft *draft = srt->draft;
    const char *path = anchor(srt, text);
    const char *real = path ? path_real(draft->arena, path_resolve(draft->arena, "/", path)) : NULL;
    struct stat status;
    if (!real || stat(real, &status) != 0 || !S_ISDIR(status.st_mode) || !foreign_can_write(path)) {
        foreign_leave_out(draft, place, slice_of(text),
                          "only a folder that exists can be made writable");
        return;
    }
    srt->limits_writes &= strcmp(real, "/") != 0;
    text_list_add_once(draft->arena, &draft->write, path);
}

static bool read_writable(void *target, const struct node *value, struct error *error)
{
    struct srt *srt = target;
    struct slice path;
    bool is_pattern = false;
    if (!read_entry(value, &path, &is_pattern, error))
        return false;
    if (is_pattern)
        foreign_leave_out(srt->draft, &value->place, path, "it is a pattern");
    else
        srt_add_writable(srt, arena_text(srt->draft->arena, path), &value->place);
    return true;
}

static bool read_unwritable(void *target, const struct node *value, struct error *error)
{
    struct slice path;
    bool is_pattern = false;
    if (!read_entry(value, &path, &is_pattern, error))
        return false;
    foreign_note(((struct srt *)target)->draft, &value->place,
                 "not enforced: `%.*s` can be changed if its folder is writable", SLICE_ARGS(path));
    return true;
}

bool srt_read_filesystem(struct srt *srt, struct error *error)
{
    static const char *const KEYS[] = {"default",    "disabled",  "denyRead",
                                       "allowWrite", "denyWrite", NULL};
    struct draft *draft = srt->draft;
    const struct node *filesystem = foreign_get(srt->settings, "filesystem");
    if (srt->skips_files)
        return true;
    foreign_note_other_keys(draft, filesystem, KEYS);
    if (!node_read_items(foreign_get(filesystem, "denyRead"), srt_read_hidden, srt, error) ||
        !node_read_items(foreign_get(filesystem, "denyWrite"), read_unwritable, srt, error))
        return false;
    if (srt->limits_writes &&
        !node_read_items(foreign_get(filesystem, "allowWrite"), read_writable, srt, error))
        return false;
    if (!srt->limits_writes)
        draft->write.count = 0;
    else if (!draft->write.count)
        foreign_note(draft, &filesystem->place,
                     "not enforced: with no writable folder, all stay writable; name one with "
                     "--write");
    return true;
}
