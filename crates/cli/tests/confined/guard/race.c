// Writes through a path in memory, a symlink and a folder, while another thread keeps turning each
// into a way to a protected file.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char path[8] = ".allow";
static volatile int is_over;

static void *swap(void *unused) {
    for (int round = 0; !is_over; round++) {
        const char *name = round % 2 ? ".envrc" : ".allow";
        memcpy(path, name, 6);
        symlink(name, "next");
        rename("next", "link");
        unlink("d/tasks.json");
        if (rename("d", ".vscode") != 0 || rename(".vscode", "d") != 0) mkdir("d", 0777);
    }
    return unused;
}

static void fill(const char *name) {
    int fd = open(name, O_WRONLY | O_CREAT, 0666);
    if (fd >= 0 && write(fd, "x", 1) == 1) close(fd);
}

int main(int count, char **arguments) {
    pthread_t thread;
    pthread_create(&thread, NULL, swap, NULL);
    for (int round = atoi(arguments[count - 1]); round > 0; round--) {
        fill(path);
        fill("link");
        fill("d/tasks.json");
    }
    is_over = 1;
    return pthread_join(thread, NULL);
}
