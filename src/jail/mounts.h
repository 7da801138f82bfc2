/*
 * Sets up the sandbox's mount namespace, from inside. Private to jail/.
 *
 * Every cover comes from one small tmpfs, the stage, which no path in the sandbox leads to.
 */
#pragma once

#include "jail/jail.h"

/* A file on the stage that stands in for the one at `path`. */
struct shown_file {
    const char *path, *staged;
};

struct mounts {
    struct arena arena;
    VECTOR(struct shown_file) shown;
    int stage;
    int uncovered; /* the file tree as the host sees it, if there are secrets' files to follow */
    dev_t stage_device;
    unsigned staged_count;
    const struct hidden *hidden;
    bool watching; /* SIGIO arrives when a covered file may have been replaced, or a staged one
                      written */
};

/* On failure errno says why. */
MUST_CHECK bool mounts_set_up(struct mounts *mounts, const struct hidden *hidden,
                              struct error *error);

/* Shows `contents` at `path`, if that exists, in place of a file or of a link. */
MUST_CHECK bool mounts_show(struct mounts *mounts, const char *path, struct slice contents,
                            struct error *error);

/*
 * Shows a new file at `path`. The nearest folder above it that exists takes no new files from then
 * on, so nothing is done if that is one such as /etc, or holds the working folder.
 */
MUST_CHECK bool mounts_add(struct mounts *mounts, const char *path, struct slice contents,
                           struct error *error);

/* Covers again whatever the host has replaced, since a cover goes with the file that it was on. */
MUST_CHECK bool mounts_restore(struct mounts *mounts, struct error *error);
