#include "jail/hidden.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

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

/* Whatever listens at these would act for the command outside. */
static const char *const SOCKETS[] = {
    /* Engines of containers and machines */
    "/run/docker.sock",
    "/run/docker",
    "/run/podman",
    "/run/containerd",
    "/run/crio",
    "/run/k3s",
    "/run/buildkit",
    "/run/cri-dockerd.sock",
    "/run/libvirt",
    "/run/snapd*.socket",
    "/var/lib/lxd/unix.socket*",
    "/var/lib/incus/unix.socket*",
    "/var/snap/lxd/common/lxd*/unix.socket",
    "~/.docker/run",
    "~/.docker/desktop/*.sock",
    /* Buses and service managers */
    "/run/dbus",
    "/run/systemd/private",
    "/run/systemd/io.systemd.*",
    "/tmp/dbus-*",
    /* Through these, the C library would look names up around the stub */
    "/run/nscd/socket",
    "/run/avahi-daemon/socket",
    "/run/systemd/resolve/io.systemd.Resolve*",
    /* Agents, terminals and displays */
    "/tmp/ssh-*/agent.*",
    "/tmp/tmux-*",
    "/run/screen",
    "/tmp/.X11-unix",
    "/tmp/.ICE-unix",
    "~/.Xauthority",
};

/* Each of these names one, after any scheme and before any comma. */
static const char *const SOCKET_VARIABLES[] = {
    "DOCKER_HOST",
    "CONTAINER_HOST",
    "BUILDKIT_HOST",
    "DBUS_SESSION_BUS_ADDRESS",
    "DBUS_SYSTEM_BUS_ADDRESS",
    "SSH_AUTH_SOCK",
    "TMUX",
    "WAYLAND_DISPLAY",
    "SWAYSOCK",
    "VSCODE_IPC_HOOK_CLI",
    "VSCODE_GIT_IPC_HANDLE",
};

void hidden_add(struct arena *arena, text_list *list, const char *path)
{
    if (path)
        text_list_add_once(arena, list, path);
}

static bool is_exposed(const struct hidden *hidden, const char *real)
{
    VECTOR_EACH (exposed, &hidden->exposed)
        if (path_within(real, *exposed))
            return true;
    return false;
}

/* Covers what is hidden by default, unless it or a folder above it is exposed. */
static bool cover_by_default(struct arena *arena, struct hidden *hidden, const char *path)
{
    const char *real = path_real(arena, path);
    if (!real || text_list_has(&hidden->covered, slice_of(real)) || is_exposed(hidden, real))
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

static void cover_sockets(struct arena *arena, struct hidden *hidden)
{
    for (size_t i = 0; i < COUNT_OF(SOCKETS); i++) {
        text_list found = path_glob(arena, path_resolve(arena, "/", SOCKETS[i]));
        VECTOR_EACH (path, &found)
            cover_by_default(arena, hidden, *path);
    }
    for (size_t i = 0; i < COUNT_OF(SOCKET_VARIABLES); i++) {
        const char *value = getenv(SOCKET_VARIABLES[i]), *start = value ? strchr(value, '/') : NULL;
        const char *path =
            start ? arena_text(arena, slice_make(start, strcspn(start, ",;"))) : NULL;
        struct stat status;
        if (path && stat(path, &status) == 0 && S_ISSOCK(status.st_mode))
            cover_by_default(arena, hidden, path);
    }
}

/* The session bus, the user's own systemd, podman, Wayland and the keyring all listen there. */
static void replace_session_folder(struct arena *arena, struct hidden *hidden)
{
    const char *given = getenv("XDG_RUNTIME_DIR"),
               *usual = arena_printf(arena, "/run/user/%u", geteuid());
    const char *real = path_real(arena, given && given[0] == '/' ? given : usual);
    const char *const shared[] = {".", path_home(), "/tmp"};
    for (size_t i = 0; real && i < COUNT_OF(shared); i++)
        if (shared[i] && slice_is(slice_of(path_real(arena, shared[i])), real))
            real = NULL;
    if (real && !is_exposed(hidden, real))
        hidden->session = real;
    if (!slice_is(slice_of(real), usual))
        cover_by_default(arena, hidden, usual);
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
        hidden_add(arena, &hidden->followed, path);
    if (is_working_folder(arena, path_folder(arena, real))) {
        hidden_add(arena, &hidden->covered, real);
        hidden_add(arena, &hidden->at_risk, real);
    } else {
        hidden_add(arena, &hidden->sealed, real);
    }
    if (!is_working_folder(arena, folder) && text_list_has(&hidden->followed, slice_of(path)))
        hidden_add(arena, &hidden->sealed, arena_printf(arena, "%s/%s", folder, path_name(path)));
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
        hidden_add(arena, folder ? &hidden->masked : &hidden->missing,
                   folder ? arena_printf(arena, "%s/%s", folder, path_name(*path)) : *path);
        seal(arena, hidden, *path);
    }
    VECTOR_EACH (path, &policy->run.hide) {
        const char *real = path_real(arena, *path);
        hidden_add(arena, real ? &hidden->covered : &hidden->missing, real ? real : *path);
    }
    VECTOR_EACH (path, &policy->run.expose)
        hidden_add(arena, &hidden->exposed, path_real(arena, *path));

    cover_credentials(arena, hidden, "~", CREDENTIAL_FILES, COUNT_OF(CREDENTIAL_FILES));
    const char *const config_folders[] = {"~/.config", getenv("XDG_CONFIG_HOME")};
    for (size_t i = 0; i < COUNT_OF(config_folders); i++)
        cover_credentials(arena, hidden, config_folders[i], CONFIG_CREDENTIAL_FILES,
                          COUNT_OF(CONFIG_CREDENTIAL_FILES));
    replace_session_folder(arena, hidden);
    cover_sockets(arena, hidden);
    for (size_t i = 0; policy->secretive && i < policy->files.count; i++)
        cover_by_default(arena, hidden, policy->files.items[i]);
    VECTOR_EACH (path, own_paths)
        cover_by_default(arena, hidden, *path);
}
