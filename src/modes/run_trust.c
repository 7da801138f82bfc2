#include "modes/run_trust.h"

#include <unistd.h>

#include "broker/roots.h"
#include "broker/stores.h"

static bool show_bundle(struct jail *jail, struct slice bundle, struct error *error)
{
    for (const char *const *path = ROOTS_SYSTEM_PATHS; *path; path++)
        if (access(*path, F_OK) == 0 && !jail_replace_file(jail, *path, bundle, error))
            return false;
    return true;
}

/* JAVA_TOOL_OPTIONS could name a store too, but every JVM would then say so on stderr. */
static bool show_java_stores(struct jail *jail, struct slice bundle, struct error *error)
{
    SCOPED_ARENA arena = {0};
    SCOPED_BUFFER store = {0};
    text_list paths = {0};
    stores_find_java(&arena, &paths);
    if (paths.count)
        stores_write_java(bundle, &store);
    VECTOR_EACH (path, &paths)
        if (!jail_replace_file(jail, *path, buffer_slice(&store), error))
            return false;
    return true;
}

/* Without the system's roots: Chromium has its own, and holds them to stricter checks. */
static bool show_chromium_policy(const struct supervisor *supervisor, struct jail *jail,
                                 struct error *error)
{
    SCOPED_BUFFER roots = {0};
    SCOPED_BUFFER policy = {0};
    if (!roots_read_extra(&supervisor->gateway->config->upstream.ca_files, &roots, error))
        return false;
    authority_write_certificate(supervisor->authority, &roots);
    stores_write_chromium(buffer_slice(&roots), &policy);
    for (const char *const *path = STORES_CHROMIUM_PATHS; *path; path++)
        if (!jail_add_file(jail, *path, buffer_slice(&policy), error))
            return false;
    return true;
}

bool run_show_trust(const struct supervisor *supervisor, struct jail *jail, struct error *error)
{
    SCOPED_BUFFER bundle = {0};
    supervisor_write_bundle(supervisor, &bundle);
    return show_bundle(jail, buffer_slice(&bundle), error) &&
           show_java_stores(jail, buffer_slice(&bundle), error) &&
           show_chromium_policy(supervisor, jail, error);
}
