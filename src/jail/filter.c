#include "jail/filter.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/landlock.h"
#include "base/slice.h"

/* The kernel reads only the low half of these arguments. */
#define INT_ARGUMENT(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value)

/* A filter that knew only the native ones would kill a 32-bit program. */
static int add_architectures(scmp_filter_ctx filter)
{
    uint32_t native = seccomp_arch_native();
    if (native == SCMP_ARCH_X86_64)
        return seccomp_arch_add(filter, SCMP_ARCH_X86);
    return native == SCMP_ARCH_AARCH64 ? seccomp_arch_add(filter, SCMP_ARCH_ARM) : 0;
}

static int add_rules(scmp_filter_ctx filter, bool nests)
{
    /* A ring could make the socket that is refused below, and the keyrings hold the user's
     * credentials. */
    static const int ABSENT[] = {SCMP_SYS(io_uring_setup), SCMP_SYS(keyctl), SCMP_SYS(add_key),
                                 SCMP_SYS(request_key)};
    /* In a mount namespace without our mounts, what they hold in place could be renamed. */
    static const int REARRANGING[] = {SCMP_SYS(open_tree), SCMP_SYS(move_mount), SCMP_SYS(fsopen),
                                      SCMP_SYS(fsmount)};
    uint32_t refused = SCMP_ACT_ERRNO(EPERM), absent = SCMP_ACT_ERRNO(ENOSYS);
    int failed = seccomp_rule_add(filter, refused, SCMP_SYS(socket), 1, INT_ARGUMENT(0, AF_VSOCK)) |
                 seccomp_rule_add(filter, refused, SCMP_SYS(ioctl), 1, INT_ARGUMENT(1, TIOCSTI)) |
                 seccomp_rule_add(filter, refused, SCMP_SYS(ioctl), 1, INT_ARGUMENT(1, TIOCLINUX));
    for (size_t i = 0; i < COUNT_OF(ABSENT); i++)
        failed |= seccomp_rule_add(filter, absent, ABSENT[i], 0);
    for (size_t i = 0; !nests && i < COUNT_OF(REARRANGING); i++)
        failed |= seccomp_rule_add(filter, absent, REARRANGING[i], 0);
    return failed | (nests ? 0 : seccomp_rule_add(filter, refused, SCMP_SYS(pivot_root), 0));
}

/* This libseccomp may have no name for it, and its number is the same on every architecture. */
static bool refuse_newest_open_tree(void)
{
    enum { OPEN_TREE_ATTR = 467 };
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OPEN_TREE_ATTR, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 &(struct sock_fprog){COUNT_OF(steps), steps}) == 0;
}

/* The command may share a process group with the gateway, and with whoever started that. */
static bool keep_signals_inside(void)
{
    enum { SCOPES_SINCE = 6, SCOPE_SIGNAL = 2 };
    return landlock_version() < SCOPES_SINCE ||
           landlock_enclose((struct landlock_fence){.scoped = SCOPE_SIGNAL});
}

bool filter_install(bool nests, struct error *error)
{
    scmp_filter_ctx filter = memory_checked(seccomp_init(SCMP_ACT_ALLOW));
    bool installed = add_architectures(filter) == 0 && add_rules(filter, nests) == 0 &&
                     seccomp_load(filter) == 0 && (nests || refuse_newest_open_tree()) &&
                     keep_signals_inside();
    seccomp_release(filter);
    return installed ||
           FAIL(error, "cannot filter the command's system calls; the kernel needs seccomp");
}
