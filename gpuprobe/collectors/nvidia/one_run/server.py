"""The socket at which a session's processes find their directors."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpuprobe.children import python_command
from gpuprobe.collectors.nvidia.one_run.course import Orders
from gpuprobe.collectors.nvidia.one_run.director import Director, Progress
from gpuprobe.collectors.nvidia.one_run.link import Ended, Link

_DEFAULT_STEP = "ProfilerStep"


def _listen(folder: Path, step_name: str | None) -> socket.socket:
    (folder / "step").write_bytes(os.fsencode(step_name or _DEFAULT_STEP))
    listener, descriptor = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET), os.open(folder, os.O_PATH)
    listener.bind(f"/proc/self/fd/{descriptor}/director")  # a socket's path may have only 108 bytes
    os.close(descriptor)
    listener.listen(socket.SOMAXCONN)
    return listener


class _Server:
    def __init__(self, listener: socket.socket, folder: Path, orders: Orders, progress: Progress) -> None:
        self._listener, self._folder, self._orders, self._progress = listener, folder, orders, progress
        self._lines: list[tuple[socket.socket, threading.Thread]] = []
        self._directors: list[Director] = []

    def accept(self) -> None:
        connection = self._listener.accept()[0]
        self._lines.append((connection, threading.Thread(target=self._direct, args=(connection,), daemon=True)))
        self._lines[-1][1].start()

    def serve(self) -> None:
        with suppress(OSError):
            while True:
                self.accept()

    def wait(self, *, hang_up: bool) -> None:
        for connection, thread in self._lines:
            if hang_up:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
            thread.join()

    def _direct(self, connection: socket.socket) -> None:
        with connection, suppress(Ended):
            director = Director(Link(connection), self._folder, self._orders, self._progress)
            self._directors.append(director)
            director.run()

    def is_done(self) -> bool:
        states = {director.state for director in self._directors}
        return "done" in states and "measuring" not in states


@contextmanager
def directing(folder: Path, orders: Orders, step_name: str | None, progress: Progress) -> Iterator[Callable[[], bool]]:
    """Every process that starts CUDA in this session meanwhile. It gives a test of whether their phases are over."""
    with _listen(folder, step_name) as listener:
        server = _Server(listener, folder, orders, progress)
        thread = threading.Thread(target=server.serve, daemon=True)
        thread.start()
        try:
            yield server.is_done
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
            server.wait(hang_up=True)


def direct_parent(descriptor: str, folder: str) -> None:
    orders = Orders.model_validate_json(sys.stdin.read())
    server = _Server(socket.socket(fileno=int(descriptor)), Path(folder), orders, lambda done, total: None)
    server.accept()
    server.wait(hang_up=False)


def director_of_this_process(folder: Path, orders: Orders, step_name: str | None) -> "subprocess.Popen[bytes]":
    """It ends when the session does. A thread would not do: the launch that waits for it may hold the GIL."""
    with _listen(folder, step_name) as listener:
        command = python_command(direct_parent, listener.fileno(), folder, tied=True)
        child = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], start_new_session=True)
    assert child.stdin
    with child.stdin:
        child.stdin.write(orders.model_dump_json().encode())
    return child
