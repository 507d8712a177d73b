"""What ssh and sshd are to a cluster, over a socket file.

    remote_shell.py serve SOCKET              as a node's first process, until its input ends
    remote_shell.py FOLDER NODE WORD...       runs the words on the node that serves FOLDER/NODE

As with ssh, the command is no descendant of whoever asked, and has the node's environment.
"""

import os
import signal
import socket
import subprocess
import sys
import threading

STREAMS = [0, 1, 2]
SSH_FLAGS = ["-x", "-q"]
LOST_STATUS = 255


def answer(connection):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    script, streams, _, _ = socket.recv_fds(connection, 1 << 20, len(STREAMS))
    stdin, stdout, stderr = streams
    status = subprocess.call(["sh", "-c", script], stdin=stdin, stdout=stdout, stderr=stderr)
    connection.send(bytes([status if status >= 0 else 128 - status]))


def serve(path):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # orphans are ours to reap
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()
    server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    server.bind(path)
    server.listen()
    print("ready", flush=True)
    while True:
        with server.accept()[0] as connection:
            if not os.fork():
                try:
                    os.setsid()
                    answer(connection)
                finally:
                    os._exit(0)


def ask(folder, *words):
    node, *command = (word for word in words if word not in SSH_FLAGS)
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(os.path.join(folder, node))
    socket.send_fds(connection, [os.fsencode(" ".join(command))], STREAMS)
    status = connection.recv(1)
    return status[0] if status else LOST_STATUS


if __name__ == "__main__":
    sys.exit(serve(sys.argv[2]) if sys.argv[1] == "serve" else ask(*sys.argv[1:]))
