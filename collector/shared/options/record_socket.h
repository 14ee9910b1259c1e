/* How `cutrace record` learns what no trace can tell it, such as that one could not be made. It
 * listens on an abstract socket, which leaves nothing behind and takes no descriptor from the
 * program. Only a process with something amiss connects, and none ever waits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define RECORD_SOCKET_VARIABLE "CUTRACE_RECORD_SOCKET"

/* A descriptor, or -1. */
int record_socket_listen(const char *name);

/* False if `name` is NULL, or nobody listens. */
bool record_socket_send(const char *name, const char *text);

/* The next text that a process of this user has sent. False if there is none. */
bool record_socket_receive(int listener, char *text, size_t size);
