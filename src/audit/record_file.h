/* The supervisor's side of the record: it numbers the lines and appends them to the file. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct record_file {
    int fd;
    const char *path; /* borrowed */
    uint64_t last_number;
};

/* Makes the file and its folder if need be. Numbering goes on from the file's last record. */
MUST_CHECK bool record_file_open(struct record_file *file, const char *path, struct error *error);
/* `lines` is a batch from audit.h. They are appended to `written` as they now stand in the file. */
MUST_CHECK bool record_file_append(struct record_file *file, struct slice lines,
                                   struct buffer *written, struct error *error);
void record_file_close(struct record_file *file);
