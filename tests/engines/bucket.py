"""MinIO, in this network namespace."""

import json
import os
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from services import HTTP, ROOT

SCRIPT = ROOT / "scripts/minio"


class AuditLog(HTTPServer):
    """Adds up MinIO's record of each GetObject, as its metrics count listings in."""

    object_bytes = 0

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), AuditHandler)
        threading.Thread(target=self.serve_forever, daemon=True).start()


class AuditHandler(BaseHTTPRequestHandler):
    server: AuditLog

    def do_POST(self) -> None:
        for line in self.rfile.read(int(self.headers["Content-Length"])).splitlines():
            api = json.loads(line).get("api", {})
            is_read = api.get("name") == "GetObject" and api["statusCode"] < 300
            # At each open, a request for one byte proves that the job may read the object.
            if is_read and api["tx"] > 1:
                self.server.object_bytes += api["tx"]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class Bucket:
    uri = "s3a://tests"

    def __init__(self, state: Path) -> None:
        self.state = state
        self.audit = AuditLog()
        self.script("start")
        lines = (state / "env").read_text().splitlines()
        self.environment = dict(line.split("=", 1) for line in lines)
        self.endpoint = self.environment["AWS_ENDPOINT_URL"]
        self.data_ports = {self.endpoint.rpartition(":")[2]}

    def script(self, command: str) -> None:
        env = os.environ | {
            "RINGCACHE_MINIO_DIR": str(self.state),
            "MINIO_AUDIT_WEBHOOK_ENABLE": "on",
            "MINIO_AUDIT_WEBHOOK_ENDPOINT": f"http://127.0.0.1:{self.audit.server_port}",
        }
        subprocess.check_output([SCRIPT, command], env=env)

    def hadoop_settings(self) -> dict[str, str]:
        """With a provider, a region and an endpoint, no SDK asks a cloud for them."""
        provider = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
        return {
            "fs.s3a.aws.credentials.provider": provider,
            "fs.s3a.access.key": self.environment["AWS_ACCESS_KEY_ID"],
            "fs.s3a.secret.key": self.environment["AWS_SECRET_ACCESS_KEY"],
            "fs.s3a.endpoint": self.endpoint,
            "fs.s3a.endpoint.region": self.environment["AWS_REGION"],
            "fs.s3a.path.style.access": "true",
            "fs.s3a.connection.ssl.enabled": "false",
            "fs.s3a.fast.upload.buffer": "array",
        }

    def _url(self, path: str) -> str:
        return self.uri.replace("s3a:/", self.endpoint) + path

    def write(self, path: str, body: bytes) -> None:
        headers = {"Content-Type": "application/octet-stream"}
        request = urllib.request.Request(self._url(path), body, headers, method="PUT")
        HTTP.open(request).close()

    def append(self, path: str, body: bytes) -> None:
        """An object can only be replaced."""
        with HTTP.open(self._url(path)) as old:
            self.write(path, old.read() + body)

    def bytes_served(self) -> int:
        return self.audit.object_bytes
