"""What a command wrote to a pseudo-terminal."""

import errno
import os


def read_terminal(terminal):
    """Reads until the other end has closed, and closes this one. A pipe will do too."""
    shown = b""
    try:
        while piece := os.read(terminal, 4096):
            shown += piece
    except OSError as error:
        if error.errno != errno.EIO:  # a terminal's way to say that it has ended
            raise
    os.close(terminal)
    return shown.decode()
