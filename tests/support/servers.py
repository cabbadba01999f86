"""Servers that the tests run on loopback. Maven resolves those written in Java."""

import functools
import hashlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

from filelock import FileLock

from tests.support.services import ROOT, unavailable

_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
_LOGGING = "org.slf4j:slf4j-simple:2.0.17", "org.slf4j:slf4j-api:2.0.17"


@functools.cache
def classpath(*artifacts):
    if not (shutil.which("java") and shutil.which("mvn")):
        unavailable(f"{artifacts[0]} needs Java 17 and Maven, which are not on the PATH")
    dependencies = "".join(
        "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
        "</dependency>".format(*artifact.split(":"))
        for artifact in (*_LOGGING, *artifacts)
    )
    folder = ROOT / ".cache" / "maven" / hashlib.sha256(dependencies.encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    result = folder / "classpath"
    with FileLock(folder / "lock"):
        if not result.exists() or not all(map(os.path.exists, result.read_text().split(":"))):
            (folder / "pom.xml").write_text(
                "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId>"
                "<artifactId>servers</artifactId><version>1</version>"
                f"<dependencies>{dependencies}</dependencies></project>"
            )
            command = [
                "mvn",
                "-q",
                "-B",
                f"{_PLUGIN}:build-classpath",
                "-Dmdep.outputFile=classpath",
            ]
            run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)
            if run.returncode:
                unavailable(f"Maven could not resolve {artifacts[0]}: {run.stdout[-1000:]}")
    return result.read_text()


def java(path, *arguments):
    return [
        "java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", path, *map(str, arguments),
    ]  # fmt: skip


class Server:
    """A process that listens on `port`, and can be killed and started again."""

    def __init__(self, command, port, log: Path):
        self.port = port
        self.process = None
        self._command = command
        self._log = log

    def start(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, stdout=log, stderr=log, cwd=self._log.parent
            )
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        self.kill()
        raise RuntimeError(f"the server did not start:\n{self._log.read_text()[-4000:]}")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
