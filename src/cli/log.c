#include <dirent.h>
#include <poll.h>
#include <sys/stat.h>

#include "audit/record_reader.h"
#include "cli/cli.h"
#include "cli/log_verify.h"
#include "gateway/state.h"

enum { FOLLOW_POLL_MS = 100, OUTPUT_BATCH = 32 * 1024 };

struct log_flags {
    const char *config;
    bool follow, denied, findings, json;
};

struct newest {
    const char *path;
    struct timespec time;
};

static void consider_file(struct newest *newest, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    struct timespec time = status.st_mtim;
    if (!newest->path || time.tv_sec > newest->time.tv_sec ||
        (time.tv_sec == newest->time.tv_sec && time.tv_nsec > newest->time.tv_nsec))
        *newest = (struct newest){path, time};
}

/* Of the daemon's record and every run's, the one that was written last. */
static const char *find_latest(struct arena *arena, const char *config_path, struct error *error)
{
    struct gateway_config *config = gateway_config_load(config_path, error);
    if (!config)
        return NULL;
    struct newest newest = {0};
    const char *served = config->audit.file;
    if (served)
        consider_file(&newest, arena_text(arena, slice_of(served)));
    const char *runs = state_runs_folder(arena, config->state);
    DIR *listing = opendir(runs);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        consider_file(&newest, arena_printf(arena, "%s/%s", runs, entry->d_name));
    if (listing)
        closedir(listing);
    if (!newest.path && served)
        error_set(error, "there is no record yet, at %s or in %s", served, runs);
    else if (!newest.path)
        error_set(error, "there is no record in %s, and `serve` writes to standard output", runs);
    gateway_config_free(config);
    return newest.path;
}

static bool has(const json_t *record, const char *key, const char *value)
{
    return slice_is(slice_of(json_string_value(json_object_get(record, key))), value);
}

static bool is_wanted(const struct log_flags *flags, const json_t *record)
{
    if (!flags->json && has(record, "action", "checkpoint"))
        return false;
    bool denied = has(record, "verdict", "deny");
    bool found = json_array_size(json_object_get(record, "findings")) > 0;
    return (!flags->denied || denied) && (!flags->findings || found);
}

static bool print_available(struct record_reader *reader, const struct log_flags *flags)
{
    SCOPED_BUFFER out = {0};
    struct slice line;
    for (const json_t *record; (record = record_reader_next(reader, &line));) {
        if (!is_wanted(flags, record))
            continue;
        if (flags->json)
            buffer_add(&out, line);
        else
            record_summarize(&out, record);
        buffer_add_byte(&out, '\n');
        if (buffer_size(&out) < OUTPUT_BATCH && !flags->follow)
            continue;
        if (!cli_print(&out))
            return false;
        buffer_free(&out);
    }
    return cli_print(&out);
}

static bool print_file(const char *path, const struct log_flags *flags, struct error *error)
{
    struct record_reader reader;
    bool printing = record_reader_open(&reader, path, error);
    while (printing) {
        printing = print_available(&reader, flags) || FAIL(error, "cannot write: %m");
        if (!flags->follow)
            break;
        record_reader_follow_rotation(&reader);
        poll(NULL, 0, FOLLOW_POLL_MS);
    }
    if (printing && record_reader_is_torn(&reader))
        say("warning: the last line of %s is unfinished; skipped", path);
    record_reader_close(&reader);
    return printing;
}

int command_log(char **words)
{
    if (words[0] && strcmp(words[0], "verify") == 0)
        return command_log_verify(words + 1);
    struct log_flags flags = {0};
    const struct flag table[] = {
        CONFIG_FLAG(&flags.config),
        {"follow", 'f', NULL, "go on printing as records are added", .set = &flags.follow},
        {"denied", 0, NULL, "only refusals", .set = &flags.denied},
        {"findings", 0, NULL, "only records with a finding", .set = &flags.findings},
        {"json", 0, NULL, "print the records as they are stored", .set = &flags.json},
        {0},
    };
    const struct syntax syntax = {
        "log [FLAG]... [FILE]",
        "Prints a record. Without FILE, it is the one that `run` or `serve` wrote to last.\n"
        "`exitgate log verify` checks its chain and its signatures.",
        "exitgate log --denied",
        table,
    };
    SCOPED_ARENA arena = {0};
    text_list operands = {0};
    struct error error;
    if (!cli_parse(&syntax, words, &arena, &operands, &error))
        return cli_fail(&error, EXIT_USAGE);
    if (operands.count > 1) {
        say("usage: exitgate %s", syntax.usage);
        return EXIT_USAGE;
    }
    const char *path =
        operands.count ? operands.items[0] : find_latest(&arena, flags.config, &error);
    return path && print_file(path, &flags, &error) ? EXIT_YES : cli_fail(&error, EXIT_USAGE);
}
