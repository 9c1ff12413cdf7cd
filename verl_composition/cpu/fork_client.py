"""`python fork_client.py ADDRESS SCRIPT ARGUMENTS...` asks the fork server to run the script, and waits for it."""

import json
import os
import socket
import sys
from pathlib import Path

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        socket.send_fds(connection, [b"\0"], [0, 1, 2])
        connection.sendall(json.dumps([sys.argv[2:], str(Path.cwd()), dict(os.environ)]).encode() + b"\n")
        connection.recv(1)
