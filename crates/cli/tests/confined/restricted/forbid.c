// `forbid WHAT PROGRAM...` runs a program on a kernel that refuses what WHAT lists.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct sock_filter filter[200];
static unsigned short length;

// With `flags`, only if the first argument has one of them.
static void refuse(int call, unsigned flags, int error) {
    struct sock_filter rule[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flags, 0, flags != 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
    };
    memcpy(filter + length, rule, sizeof rule);
    length += sizeof rule / sizeof *rule;
}

int main(int count, char **words) {
    unsigned privileged = CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC;
    // As Docker's default profile does.
    if (strstr(words[1], "namespaces")) {
        refuse(SYS_clone, privileged | CLONE_NEWUSER | CLONE_NEWPID, EPERM);
        refuse(SYS_clone3, 0, ENOSYS);
        refuse(SYS_unshare, 0, EPERM);
        refuse(SYS_setns, 0, EPERM);
        refuse(SYS_pidfd_getfd, 0, EPERM);
        // And containerd 1.6's.
        refuse(SYS_process_vm_readv, 0, EPERM);
    }
    // As Ubuntu's AppArmor does: a user namespace can be made, and nothing privileged done in it.
    if (strstr(words[1], "capabilities")) {
        refuse(SYS_clone, privileged, EPERM);
        refuse(SYS_unshare, privileged, EPERM);
        refuse(SYS_mount, 0, EPERM);
        refuse(SYS_fsopen, 0, EPERM);
        refuse(SYS_chroot, 0, EPERM);
    }
    if (strstr(words[1], "landlock")) refuse(SYS_landlock_create_ruleset, 0, ENOSYS);
    if (strstr(words[1], "pidfd_getfd")) refuse(SYS_pidfd_getfd, 0, EPERM);
    if (strstr(words[1], "ptrace")) refuse(SYS_ptrace, 0, EPERM);
    filter[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog program = {length, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        return 99;
    // As WSL2's mirrored networking does. The listener lasts while its descriptor is open.
    if (strstr(words[1], "listener")) {
        int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
        if (dup(listener) < 0) return 99;
    }
    return execvp(words[2], words + 2);
}
