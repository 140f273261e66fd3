"""nginx, as one pinned worker for each core, with the connections dealt evenly."""

import getpass
import json
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .bench import CORES, DEPTHS, HUGE_PAGES, SECONDS, Bench
from .figures import Run
from .system import Process, device_bytes, output, running, wait_for

# A reply that is smaller than the buffer would be read through the page cache.
DIRECTIO = "aio threads; directio 4k; directio_alignment 4k; output_buffers 1 {block};"
SENDFILE = "sendfile on; sendfile_max_chunk 0; tcp_nopush on;"
CONFIG = """
daemon off;
user {user};
worker_processes 1;
pid nginx-{core}.pid;
thread_pool default threads=32;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    etag off;
    server_tokens off;
    keepalive_requests 1000000000;
    open_file_cache max=16;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; root ../origin; {mode} }}
}}
"""


@dataclass(frozen=True)
class Nginx:
    bench: Bench
    workers: list[int]
    ports: list[int]

    def read(self, path: str, block: int, seconds: float = SECONDS) -> Run:
        """HTTP answers in order, so each read in flight has a connection."""
        load = self.bench.driver("http-load")
        length = (self.bench.origin / path.lstrip("/")).stat().st_size
        command = [load, path, length, block, DEPTHS[block], seconds, *self.ports]
        before = device_bytes(*self.workers)
        printed = json.loads(output(command, HUGE_PAGES))
        return Run(**printed, device_bytes=device_bytes(*self.workers) - before)


@contextmanager
def nginx(bench: Bench, mode: str) -> Iterator[Nginx]:
    prefix = bench.work / "nginx"
    prefix.mkdir(exist_ok=True)
    server = Nginx(bench, [], [])
    with ExitStack() as stack:
        for core in CORES:
            # nginx has no setting for Reno, but it takes over sockets named in $NGINX.
            with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
                listener.setblocking(False)
                port, descriptor = listener.getsockname()[1], listener.fileno()
                config = prefix / f"nginx-{core}.conf"
                user = getpass.getuser()
                text = CONFIG.format(user=user, core=core, port=port, mode=mode)
                config.write_text(text)
                command = ["taskset", "--cpu-list", core, "nginx", "-e", "error.log"]
                command += ["-p", prefix, "-c", config]
                env = HUGE_PAGES | {"NGINX": f"{descriptor};"}
                master = stack.enter_context(
                    running(command, env, pass_fds=[descriptor])
                )
                # Killing it would leave its worker behind.
                stack.callback(master.wait)
                stack.callback(master.terminate)
                server.workers.append(_worker_of(master))
                server.ports.append(port)
        yield server


def _worker_of(master: Process) -> int:
    children = Path(f"/proc/{master.pid}/task/{master.pid}/children")
    wait_for("nginx's worker", lambda: bool(children.read_text()))
    return int(children.read_text())
