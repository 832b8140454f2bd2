// Makes calls that wait while a signal comes, and prints how each ended.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static int signalled[2];

static void handle(int number) { write(signalled[1], &number, 1); }

static void tell(const char *what, int result) {
    printf("%s: %s\n", what, result >= 0 ? "done" : errno == EINTR ? "interrupted" : "failed");
    fflush(stdout);
}

// The signal comes again and again, so one is sure to find the call waiting.
static void alarms(int flags, int microseconds) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle, .sa_flags = flags}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

int main(void) {
    char byte;
    pipe(signalled);
    alarms(0, 50000);
    tell("write", open("fifo", O_WRONLY));
    tell("read", open("fifo", O_RDONLY));

    pipe(signalled);
    alarms(SA_RESTART, 50000);
    if (fork() == 0) {
        for (int count = 0; count < 3; count++) read(signalled[0], &byte, 1);
        _exit(read(open("fifo", O_RDONLY), &byte, 1));
    }
    int fd = open("fifo", O_WRONLY);
    tell("restarted", fd < 0 ? fd : write(fd, "x", 1));
    alarms(0, 0);
    wait(NULL);

    if (fork() == 0) _exit(usleep(50000));
    tell("ignored", epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 200));
}
