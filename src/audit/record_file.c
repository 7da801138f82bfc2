#include "audit/record_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/audit.h"
#include "base/file.h"

#define LINE_START "{\"v\":1,\"seq\":"

/* Finds the last number, and ends a line that a crash left torn. */
static bool resume(struct record_file *file)
{
    struct stat status;
    if (fstat(file->fd, &status) != 0)
        return false;
    if (!S_ISREG(status.st_mode) || !status.st_size)
        return true;

    SCOPED_BUFFER tail = {0};
    SCOPED_FD reading = open(file->path, O_RDONLY | O_CLOEXEC);
    off_t start = status.st_size > AUDIT_BATCH_LIMIT ? status.st_size - AUDIT_BATCH_LIMIT : 0;
    if (reading < 0 || lseek(reading, start, SEEK_SET) < 0 ||
        !file_read_all(reading, SIZE_MAX - 1, &tail))
        return false;
    for (struct slice rest = buffer_slice(&tail), line, digits; slice_next(&rest, '\n', &line);) {
        uint64_t number = 0;
        if (slice_drop_prefix(&line, LINE_START) && slice_split(line, ',', &digits, &line) &&
            slice_to_number(digits, INT64_MAX, &number))
            file->last_number = number;
    }
    return slice_ends_with(buffer_slice(&tail), "\n") || file_write_all(file->fd, SLICE("\n"));
}

bool record_file_open(struct record_file *file, const char *path, struct error *error)
{
    SCOPED_ARENA arena = {0};
    *file = (struct record_file){.fd = -1, .path = path};
    if (!file_make_folders(path_folder(&arena, path), 0755, error))
        return FAIL(error, "cannot keep the record: %s", error->text);
    file->fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, 0600);
    if (file->fd >= 0 && resume(file))
        return true;
    file_close(&file->fd);
    return FAIL(error, "cannot keep the record in %s: %m", path);
}

bool record_file_append(struct record_file *file, struct slice lines, struct buffer *written,
                        struct error *error)
{
    buffer_reserve(written, lines.size + lines.size / 4);
    for (struct slice line; slice_next(&lines, '\n', &line);) {
        buffer_add(written, SLICE(LINE_START));
        buffer_add_decimal(written, ++file->last_number);
        buffer_add_byte(written, ',');
        buffer_add(written, line);
        buffer_add_byte(written, '\n');
    }
    return file_write_all(file->fd, buffer_slice(written)) ||
           FAIL(error, "cannot write the record to %s: %m", file->path);
}

void record_file_close(struct record_file *file)
{
    file_close(&file->fd);
}
