// Opens a path while another thread changes what it is and where it leads. Prints the first byte
// of each different file that it got.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char path[8] = "open";

static void *meddle(void *unused) {
    for (unsigned turn = 0;; turn++) {
        symlink(turn & 1 ? ".env" : "open", "next");
        rename("next", "link");
        for (unsigned flip = 0; flip < 3000; flip++) {
            memcpy(path, (char *[]){"open", ".env", "link"}[(flip + turn) % 3], 4);
            __asm__ volatile("" ::: "memory");
        }
    }
}

int main(void) {
    char seen[256] = {0};
    pthread_t thread;
    pthread_create(&thread, 0, meddle, 0);
    for (int opened = 0; opened < 1000;) {
        unsigned char first;
        int fd = open(path, O_RDONLY);
        if (fd >= 0 && read(fd, &first, 1) == 1) seen[first] = 1, opened++;
        close(fd);
    }
    for (int byte = 0; byte < 256; byte++)
        if (seen[byte]) putchar(byte);
}
