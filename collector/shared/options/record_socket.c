#include "record_socket.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    BACKLOG = 128
};

static int open_socket(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "cutrace-%s", name);
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int record_socket_listen(const char *name)
{
    struct sockaddr_un address;
    int fd = open_socket(name, &address);

    if (fd < 0 ||
        (bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, BACKLOG) == 0))
        return fd;
    close(fd);
    return -1;
}

bool record_socket_send(const char *name, const char *text)
{
    struct sockaddr_un address;
    int fd = name ? open_socket(name, &address) : -1;

    if (fd < 0)
        return false;

    bool sent = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                send(fd, text, strlen(text), MSG_NOSIGNAL) > 0;
    close(fd);
    return sent;
}

static bool is_from_this_user(int fd)
{
    struct ucred peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

bool record_socket_receive(int listener, char *text, size_t size)
{
    ssize_t length = 0;

    for (int fd;
         length <= 0 && (fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;
         close(fd))
        length = is_from_this_user(fd) ? recv(fd, text, size - 1, 0) : 0;
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}
