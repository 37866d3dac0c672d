"""One address for several servers. Each connection goes to the next one in turn."""

import itertools
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Balancer(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, ports):
        """`ports()` gives those of the servers that are up."""
        super().__init__(("127.0.0.1", 0), Relay)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.ports, self.turns = ports, itertools.count()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Relay(BaseRequestHandler):
    def handle(self):
        if not (ports := self.server.ports()):
            return
        address = "127.0.0.1", ports[next(self.server.turns) % len(ports)]
        with suppress(OSError), socket.create_connection(address) as server:
            answers = threading.Thread(target=_copy, args=[server, self.request], daemon=True)
            answers.start()
            _copy(self.request, server)
            answers.join()


def _copy(source, target):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(2**16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
