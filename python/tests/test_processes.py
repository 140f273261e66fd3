"""Forks, threads and signals. Each runs in a new interpreter, which a fault would hang."""

import subprocess
import sys
import textwrap
from collections.abc import Callable

from services import Node

START = """
import os, signal, sys, threading, time, ringcache
server, path = sys.argv[1:3]
fs = ringcache.FileSystem(server=server, timeout=600)
"""


def run(code: str, *arguments: object) -> str:
    command = [
        sys.executable,
        "-c",
        START + textwrap.dedent(code),
        *map(str, arguments),
    ]
    return subprocess.check_output(command, text=True, timeout=120)


def test_children_of_a_busy_parent_read_its_open_files(server: str, path: str) -> None:
    code = """
        data, file, unread = fs.cat(path), fs.open(path), fs.open(path)
        view, failures, done = file.read_buffer(1 << 20), [], False
        source = "fallback_bytes" if fs.statistics()["fallback_bytes"] else "nodes"

        def keep_reading():
            while not done:
                failures.append(fs.cat_file(path, 9, 2 << 20) != data[9 : 2 << 20])

        def child(depth):
            global unread, view
            assert bytes(view) + file.read() == data and fs.cat(path) == data
            assert bool(fs.statistics()["fallback_bytes"]) == (source != "nodes")
            file.seek(1 << 20)
            if depth:
                fork(depth - 1)
            del unread, view

        def fork(depth):
            if (pid := os.fork()) == 0:
                signal.alarm(100)
                try:
                    child(depth)
                except BaseException:
                    sys.excepthook(*sys.exc_info())
                    os._exit(1)
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0

        threads = [threading.Thread(target=keep_reading, daemon=True) for _ in range(2)]
        for thread in threads:
            thread.start()
        for _ in range(4):
            fork(1)
        done = True
        for thread in threads:
            thread.join()
        print(set(failures), bytes(view) + file.read() == unread.read() == data)
    """
    assert run(code, server, path) == "{False} True\n"


def test_a_wait_frees_the_gil_and_can_be_interrupted(
    start: Callable[..., Node], path: str
) -> None:
    code = """
        node, main = int(sys.argv[3]), threading.main_thread().ident
        file, into = fs.open(path), bytearray(1 << 20)
        expected = file.read(1 << 20)
        file.seek(0)

        def interrupt(function):
            # This thread runs only once the main one has let go of the GIL by itself.
            while sys._current_frames()[main].f_code.co_name != function:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        sys.setswitchinterval(1000)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.kill(node, signal.SIGSTOP)
        while open(f"/proc/{node}/stat").read().split()[2] != "T":
            time.sleep(0.01)
        for function, argument in [
            (fs.info, path), (fs.ls, path), (fs._open, path),
            (file.read_buffer, 1 << 20), (file.readinto, into),
        ]:
            threading.Thread(target=interrupt, args=[function.__name__]).start()
            try:
                function(argument)
            except KeyboardInterrupt:
                print("interrupted")
        os.kill(node, signal.SIGCONT)
        print(file.read(1 << 20) == expected, any(into))
    """
    node = start()
    printed = run(code, node.address, path, node.process.pid)
    assert printed == "interrupted\n" * 5 + "True False\n"
