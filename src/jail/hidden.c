#include "jail/hidden.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"

/* Below the home folder. */
static const char *const CREDENTIAL_FILES[] = {
    ".ssh",
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".oci",
    ".password-store",
    ".netrc",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".s3cfg",
    ".boto",
    ".vault-token",
    ".terraformrc",
    ".terraform.d/credentials.tfrc.json",
    ".docker/config.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".m2/settings-security.xml",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    ".huggingface/token",
    ".local/share/keyrings",
};

/* Below ~/.config, and below XDG_CONFIG_HOME. */
static const char *const CONFIG_CREDENTIAL_FILES[] = {
    "gcloud", "gh/hosts.yml",         "glab-cli", "hub", "git/credentials", "op", "doctl",
    "rclone", "containers/auth.json", "sops",
};

/* Through these, the C library would look names up outside, around the stub. */
static const char *const RESOLVER_SOCKETS[] = {"/run/nscd/socket", "/run/avahi-daemon/socket",
                                               "/run/systemd/resolve/io.systemd.Resolve"};

static bool is_listed(const text_list *list, const char *path)
{
    VECTOR_EACH (listed, list)
        if (strcmp(*listed, path) == 0)
            return true;
    return false;
}

static void add_once(struct arena *arena, text_list *list, const char *path)
{
    if (path && !is_listed(list, path))
        *VECTOR_ADD(arena, list) = path;
}

/* Covers what is hidden by default, unless it or a folder above it is exposed. */
static bool cover_by_default(struct arena *arena, struct hidden *hidden, const char *path)
{
    const char *real = path_real(arena, path);
    if (!real || is_listed(&hidden->covered, real))
        return false;
    VECTOR_EACH (exposed, &hidden->exposed)
        if (path_within(real, *exposed))
            return false;
    *VECTOR_ADD(arena, &hidden->covered) = real;
    return true;
}

static void cover_credentials(struct arena *arena, struct hidden *hidden, const char *folder,
                              const char *const *names, size_t count)
{
    for (size_t i = 0; folder && i < count; i++) {
        const char *path = arena_printf(arena, "%s/%s", folder, names[i]);
        if (cover_by_default(arena, hidden, path_resolve(arena, ".", path)))
            *VECTOR_ADD(arena, &hidden->announced) = path;
    }
}

/* A sealed folder takes no new files, and a command has to make some in these. */
static bool is_working_folder(struct arena *arena, const char *folder)
{
    const char *const working[] = {".",        path_home(), getenv("TMPDIR"), "/tmp", "/var/tmp",
                                   "/dev/shm", "/"};
    for (size_t i = 0; i < COUNT_OF(working); i++) {
        const char *real = working[i] ? path_real(arena, working[i]) : NULL;
        if (real && strcmp(real, folder) == 0)
            return true;
    }
    return false;
}

/*
 * Secrets are rotated by renaming a new file over the old, which removes a cover. Or by pointing a
 * link at a new file, as Kubernetes does. So the folders of both the link and the file are sealed.
 */
static void seal(struct arena *arena, struct hidden *hidden, const char *path)
{
    struct stat status;
    const char *real = path_real(arena, path);
    const char *folder = path_real(arena, path_folder(arena, path));
    if (!real || !folder || stat(real, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    if (!path_within(folder, "/proc") && !path_within(folder, "/dev"))
        add_once(arena, &hidden->followed, path);
    if (is_working_folder(arena, path_folder(arena, real))) {
        add_once(arena, &hidden->covered, real);
        add_once(arena, &hidden->at_risk, real);
    } else {
        add_once(arena, &hidden->sealed, real);
    }
    if (!is_working_folder(arena, folder) && is_listed(&hidden->followed, path))
        add_once(arena, &hidden->sealed, arena_printf(arena, "%s/%s", folder, path_name(path)));
}

void hidden_plan(struct arena *arena, const struct policy *policy, const text_list *own_paths,
                 struct hidden *hidden)
{
    *hidden = (struct hidden){0};
    VECTOR_EACH (path, &policy->run.secret_files)
        seal(arena, hidden, *path);
    VECTOR_EACH (path, &policy->run.mask) {
        const char *folder =
            path_real(arena, *path) ? path_real(arena, path_folder(arena, *path)) : NULL;
        add_once(arena, folder ? &hidden->masked : &hidden->missing,
                 folder ? arena_printf(arena, "%s/%s", folder, path_name(*path)) : *path);
        seal(arena, hidden, *path);
    }
    VECTOR_EACH (path, &policy->run.hide) {
        const char *real = path_real(arena, *path);
        add_once(arena, real ? &hidden->covered : &hidden->missing, real ? real : *path);
    }
    VECTOR_EACH (path, &policy->run.expose)
        add_once(arena, &hidden->exposed, path_real(arena, *path));

    cover_credentials(arena, hidden, "~", CREDENTIAL_FILES, COUNT_OF(CREDENTIAL_FILES));
    const char *const config_folders[] = {"~/.config", getenv("XDG_CONFIG_HOME")};
    for (size_t i = 0; i < COUNT_OF(config_folders); i++)
        cover_credentials(arena, hidden, config_folders[i], CONFIG_CREDENTIAL_FILES,
                          COUNT_OF(CONFIG_CREDENTIAL_FILES));
    for (size_t i = 0; i < COUNT_OF(RESOLVER_SOCKETS); i++)
        cover_by_default(arena, hidden, RESOLVER_SOCKETS[i]);
    for (size_t i = 0; policy->secretive && i < policy->files.count; i++)
        cover_by_default(arena, hidden, policy->files.items[i]);
    VECTOR_EACH (path, own_paths)
        cover_by_default(arena, hidden, *path);
}
