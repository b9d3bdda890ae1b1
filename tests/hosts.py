"""Network and pid namespaces that stand for hosts, joined by a bridge of their own."""

import os

import psutil
from support import HANGCHECK, PYTHON, until

ALONE = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
# Like ssh, this hands its words to a shell on the host.
ENTER = """#!/bin/sh
pid=$(cat "$1.pid") || exit 255
shift
echo "Welcome."
exec nsenter -t "$pid" -n -p -m --wd="$PWD" sh -c "$*"
"""


class Hosts:
    def __init__(self, lab):
        self.lab, self.names = lab, []
        (lab.path / lab.write(ENTER, "enter")).chmod(0o755)
        self._switch = self._start(
            "ip link add switch up type bridge; touch switch.up; exec sleep 999"
        )
        until((lab.path / "switch.up").exists)

    def _start(self, script):
        outer = psutil.Process(self.lab.start(*ALONE, "sh", "-ec", script).pid)
        return until(outer.children)[0].pid

    def _ip(self, pid, words):
        done = self.lab.call("nsenter", "-t", pid, "-n", "ip", *words.split())
        assert done.status == 0, done.err

    def add(self, name, command):
        """Host N has the address 10.0.0.N. Its Python has the same pid as on every other host."""
        self.names.append(name)
        number = len(self.names)
        os.mkfifo(self.lab.path / f"{name}.go")
        pid = self._start(f"read _ <{name}.go; {command} & wait")
        self._ip(
            self._switch,
            f"link add v{number} up master switch type veth peer name eth0 netns {pid}",
        )
        for words in (
            f"addr add 10.0.0.{number}/24 dev eth0",
            "link set eth0 up",
            "link set lo up",
        ):
            self._ip(pid, words)
        self.lab.write(str(pid), f"{name}.pid")
        self.lab.write("\n", f"{name}.go")

    def python(self, name, code, variables=""):
        self.add(name, f"{variables} {PYTHON} {self.lab.write(code, f'service_{name}.py')}")

    def wait_ready(self):
        until(lambda: all((self.lab.path / f"{name}.ready").exists() for name in self.names), 90)

    def attach(self, *flags, more=()):
        way = ["--via", "./enter {host}", "--hosts", ",".join([*self.names, *more])]
        rest = ["--remote", *HANGCHECK, "--json", "result.json", *flags]
        return self.lab.hangcheck("attach", "--match", "service_", *way, *rest)
