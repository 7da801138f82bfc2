/* Prints the answer to an HTTP GET, with nothing but the C library. Usage: get HOST PORT */
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    struct addrinfo *found = NULL;
    int fault =
        getaddrinfo(words[1], words[2], &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (fault) {
        fprintf(stderr, "%s\n", fault == EAI_NONAME ? "no such name" : gai_strerror(fault));
        return 1;
    }
    int peer = socket(found->ai_family, SOCK_STREAM, 0);
    if (connect(peer, found->ai_addr, found->ai_addrlen) != 0) {
        perror("connect");
        return 1;
    }
    freeaddrinfo(found);
    dprintf(peer, "GET / HTTP/1.1\r\nHost: %s:%s\r\nConnection: close\r\n\r\n", words[1], words[2]);
    char bytes[4096];
    for (ssize_t size; (size = read(peer, bytes, sizeof bytes)) > 0;)
        fwrite(bytes, 1, (size_t)size, stdout);
    return 0;
}
