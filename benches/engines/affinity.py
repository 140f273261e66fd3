#!/usr/bin/env python3
"""Runs Spark on two hosts, each with a cache node, and sees where the splits go.

The hosts are network namespaces. Exits with 1 if Spark, told to wait for the right host,
runs a split elsewhere, or if a later run fetches anything.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import install
import recipes
import services

DRIVER = "10.77.0.1"
HOSTS = ("10.77.0.2", "10.77.0.3")
SERVERS = ",".join(f"{host}:7460" for host in HOSTS)
MASTER = f"spark://{DRIVER}:7077"
STRIPE_BYTES = 4 << 20
FILES = 4
STRIPES_PER_FILE = 6
PAGE_BYTES = 128 << 10
# fs.ringcache.affinity and spark.locality.wait, whose default is 3s.
PATIENT = ("soft", "30s")
RUNS = [PATIENT, PATIENT, PATIENT, ("soft", "3s"), ("none", "30s")]
QUERY = """SELECT input_file_name(), input_file_block_start(),
    reflect('java.lang.System', 'getenv', 'SPARK_LOCAL_IP'), sum(length(value))
    FROM text.`{}/data` GROUP BY 1, 2, 3""".replace("\n", " ")


def shell(script: str, through: tuple[str, ...] = ()) -> None:
    subprocess.run([*through, "sh", "-ec", script], check=True)


class Testbed:
    def __init__(self, args: argparse.Namespace, running: ExitStack) -> None:
        self.binary, self.jar, self.running = args.binary, args.jar, running
        self.venv = install.spark_venv(args.work, install.NEWEST_SPARK)
        self.state = args.work / "run-affinity"
        shutil.rmtree(self.state, ignore_errors=True)
        self.state.mkdir()
        self.hdfs = services.Hdfs(self.state / "hdfs")
        running.callback(self.hdfs.script, "stop")
        self._write_data()
        shell(
            f"ip link add hub type bridge; ip address add {DRIVER}/24 dev hub;"
            " ip link set hub up; echo 1 >/proc/sys/net/ipv4/conf/hub/route_localnet"
        )
        self._spark(DRIVER, (), "master.Master", "--host", DRIVER)
        for host in HOSTS:
            self._start_host(host)
        services.wait_for("the ring", self._ring_is_whole)

    def _write_data(self) -> None:
        data = self.state / "data"
        data.mkdir()
        for number in range(FILES):
            noise = random.Random(number)
            count = STRIPES_PER_FILE * STRIPE_BYTES // 4096
            lines = (noise.randbytes(2048).hex()[1:] + "\n" for _ in range(count))
            (data / f"f{number}").write_text("".join(lines))
        self.hdfs.script("dfs", "-put", data.as_uri(), "/data")
        shutil.rmtree(data)

    def _start(self, host: str, *command: str | Path) -> int:
        with (self.state / f"{host}.log").open("a") as log:
            process = subprocess.Popen(
                command, stdout=log, stderr=log, env=self._environment(host)
            )
        self.running.callback(process.kill)
        return process.pid

    def _environment(self, host: str) -> dict[str, str]:
        return os.environ | {
            "SPARK_LOCAL_IP": host,
            "SPARK_LOCAL_HOSTNAME": host,
            "SPARK_WORKER_DIR": str(self.state / host),
            "JDK_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "PYSPARK_PYTHON": str(self.venv / "bin/python"),
        }

    def _spark(self, host: str, enter: tuple[str, ...], role: str, *args: str) -> None:
        launcher = next(self.venv.glob("lib/*/site-packages/pyspark/bin/spark-class"))
        os.environ["SPARK_HOME"] = str(launcher.parents[1])
        self._start(host, *enter, launcher, f"org.apache.spark.deploy.{role}", *args)

    def _start_host(self, host: str) -> None:
        pid = self._start(host, "unshare", "--net", "sleep", "infinity")
        own = os.readlink("/proc/self/ns/net")
        services.wait_for(host, lambda: os.readlink(f"/proc/{pid}/ns/net") != own)
        enter = ("nsenter", f"--net=/proc/{pid}/ns/net")
        shell(
            f"ip link add to{pid} type veth peer name eth0 netns {pid};"
            f" ip link set to{pid} master hub up"
        )
        # HDFS listens on the driver's 127.0.0.1, so that address is routed there.
        shell(
            "ip link set lo up; ip address del 127.0.0.1/8 dev lo;"
            f" ip address add {host}/24 dev eth0; ip link set eth0 up;"
            " echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet;"
            f" ip route add 127.0.0.1 via {DRIVER}",
            enter,
        )
        flags = [
            f"--origin={self.hdfs.uri}",
            f"--cache={self.state}/cache-{host}:256MiB",
            f"--cluster={SERVERS}",
            f"--node-id={host}",
            f"--stripe-size={STRIPE_BYTES}",
            f"--page-size={PAGE_BYTES}",
            # With a replica on each host, a split would be at home wherever it ran.
            "--replicas=1",
            f"--listen={host}:7460",
            f"--http={host}:7461",
            "--allow-remote",
            "--memory=128MiB",
        ]
        self._start(host, *enter, self.binary, "serve", *flags)
        self._spark(host, enter, "worker.Worker", "--cores", "1", MASTER)

    def _ring_is_whole(self) -> bool:
        def members_up(host: str) -> int:
            with services.HTTP.open(f"http://{host}:7461/metrics") as page:
                lines = page.read().decode().splitlines()
            up = 'ringcache_cluster_members{state="up"}'
            return sum(int(line.split()[1]) for line in lines if line.startswith(up))

        return all(members_up(host) == len(HOSTS) for host in HOSTS)

    def ringcache(self, *words: str) -> bytes:
        return subprocess.check_output([self.binary, *words])

    def fetched(self) -> int:
        status = json.loads(self.ringcache("status", "--json", "--server", SERVERS))
        return int(status["totals"]["origin_bytes"])

    def holds(self, host: str, path: str, start: int, run: int) -> bool:
        """Asks that node alone for a byte in mid-split, and sees if it has to fetch.

        Asking the wrong node warms it, so each run asks about a page of its own.
        """
        before, middle = self.fetched(), start + STRIPE_BYTES // 2 + run * PAGE_BYTES
        byte = [path, f"--offset={middle}", "--length=1"]
        self.ringcache("cat", *byte, "--direct", f"--server={host}:7460")
        return self.fetched() == before

    def run_application(self, affinity: str, wait: str) -> list[tuple[str, int, str]]:
        """A new driver and new executors. Returns each split and where it ran."""
        settings = {
            "spark.master": MASTER,
            "spark.ui.enabled": "false",
            "spark.cores.max": str(len(HOSTS)),
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "5m",
            "spark.locality.wait": wait,
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.files.maxPartitionBytes": str(STRIPE_BYTES),
            **recipes.spark_settings(self.jar),
            "spark.hadoop.fs.ringcache.servers": SERVERS,
            "spark.hadoop.fs.ringcache.affinity": affinity,
        }
        conf = " ".join(f"--conf {key}={value}" for key, value in settings.items())
        with (self.state / "driver.log").open("a") as log:
            answer = subprocess.check_output(
                [
                    self.venv / "bin/python",
                    Path(__file__).with_name("spark_session.py"),
                ],
                input=QUERY.format(self.hdfs.uri),
                env=self._environment(DRIVER)
                | {"PYSPARK_SUBMIT_ARGS": f"{conf} pyspark-shell"},
                cwd=self.state,
                stderr=log,
                text=True,
            )
        rows = json.loads(answer)
        assert isinstance(rows, list), rows
        assert sum(row[3] for row in rows) == 4095 * len(rows) * STRIPE_BYTES // 4096
        assert len(rows) == FILES * STRIPES_PER_FILE
        return [(path, start, host) for path, start, host, _ in rows]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    install.add_path_options(parser)
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.in_namespace:
        install.require_build(args.binary, args.jar)
        install.spark(args.work, install.NEWEST_SPARK)
        subprocess.check_output([services.HDFS_SCRIPT, "classpath"])
        services.run_again_in_new_namespaces()
    services.enter_loopback_only_namespace()
    met = True
    with ExitStack() as running:
        testbed = Testbed(args, running)
        print("| Run | Affinity | Wait | Splits at their cache | Fetched from HDFS |")
        for run, (affinity, wait) in enumerate(RUNS, start=1):
            before = testbed.fetched()
            splits = testbed.run_application(affinity, wait)
            fetched = (testbed.fetched() - before) / 2**20
            home = sum(testbed.holds(host, path, at, run) for path, at, host in splits)
            print(
                f"| {run} | {affinity} | {wait} | {home} of {len(splits)}"
                f" | {fetched:.1f} MiB |"
            )
            met &= home == len(splits) or (affinity, wait) != PATIENT
            met &= run == 1 or fetched == 0
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
