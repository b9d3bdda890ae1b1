"""Feed damaged input to the parsers that are hangcheck's own, under a cap on time and memory.

    python tests/fuzz.py dumps|reports ROUNDS
    python tests/fuzz.py headers|memory|layout ROUNDS CORE

Each round must give a report that renders, or a refusal. Rounds are seeded by their number.
"""

import contextlib
import gzip
import io
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path
from unittest import mock

from hangcheck.errors import HangcheckError
from hangcheck.observe.cpython import locate
from hangcheck.observe.linux.core_image import CoreImage
from hangcheck.render import formats, saved
from hangcheck.render.redact import redact
from hangcheck.watching.explain import explain, explain_file

DATA = Path(__file__).parent / "data"
SECONDS, MEMORY = 20, 2 << 30
ODD = [None, -1, 0, 1, 2**70, 1e308, "", "\ud800", "x" * 5000, "::\x1b[2J", [], {}, [[]], True]
WORDS = [0, 1, 8, 255, 4096, 2**31, 2**32 - 1, 2**63, 2**64 - 1]


def dumps(_):
    samples = [path.read_bytes() for path in sorted((DATA / "dumps").rglob("*")) if path.is_file()]

    def one(chance):
        data = bytearray(chance.choice(samples)[:30_000])
        for _ in range(chance.choice([1, 3, 20])):
            other, at = chance.choice(samples), chance.randrange(len(data) + 1)
            start = chance.randrange(len(other))
            piece = other[start : start + chance.choice([1, 5, 80, 600])]
            new = [
                b"",
                chance.randbytes(2),
                b"9" * 5000,
                piece,
                piece * 300,
                data[at : at + 1] * 9000,
            ]
            data[at : at + chance.choice([0, 1, 40])] = chance.choice(new)
        return explain(io.BufferedReader(io.BytesIO(data)), "dump")

    return one


def _slots(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        yield from _slots(value[key]) if isinstance(value[key], dict | list) else ()


def reports(_):
    paths = sorted((DATA / "replay").glob("*.gz"))
    texts = [
        *(gzip.decompress(p.read_bytes()) for p in paths),
        (DATA / "format-1.json").read_text(),
    ]

    def one(chance):
        data = json.loads(chance.choice(texts))
        slots = list(_slots(data))
        for holder, key in chance.sample(slots, chance.choice([1, 2, 8])):
            alike = [each for each in ODD if type(each) is type(holder[key])]
            alike += [h[k] for h, k in slots if k == key and not isinstance(h[k], dict | list)][:20]
            holder[key] = chance.choice(alike if alike and chance.random() < 0.9 else ODD)
        Path("report.json").write_text(json.dumps(data))
        return saved.load_report("report.json")

    return one


def headers(core):
    """The ELF header, the table of segments and the notes, which gcore puts last."""
    shutil.copy(core, "core")
    size, fd = os.path.getsize("core"), os.open("core", os.O_RDWR)

    def one(chance):
        spans = [(4, 64), (64, 6000), (size - 40_000, size)]
        places = [chance.randrange(*chance.choice(spans)) for _ in range(chance.choice([1, 4, 40]))]
        before = {at: os.pread(fd, 1, at) for at in places}
        try:
            for at in places:
                os.pwrite(fd, chance.choice([b"\0", b"\xff", chance.randbytes(1)]), at)
            return explain_file("core")
        finally:
            for at, byte in before.items():
                os.pwrite(fd, byte, at)

    return one


def _spoilt(core, places, pointers):
    real = CoreImage._read_uncached

    def one(chance):
        chosen = chance.sample(places, chance.choice([1, 5, 40]))
        changes = {at: chance.choice(chance.choice([WORDS, pointers, [at]])) for at in chosen}

        def read(image, address, size):
            data = bytearray(real(image, address, size))
            for at, word in changes.items():
                if address <= at <= address + len(data) - 8:
                    data[at - address : at - address + 8] = word.to_bytes(8, "little")
            return bytes(data)

        with mock.patch.object(CoreImage, "_read_uncached", read):
            return explain_file(core)

    return one


def memory(core):
    """Words that a clean reading uses become small, huge, or pointers to the wrong place."""
    used, word, read = {}, CoreImage.word, CoreImage.read

    def noting_word(image, at):
        return used.setdefault(at, word(image, at))

    def noting_read(image, at, size):
        used.update({at + n & ~7: used.get(at + n & ~7, 0) for n in range(0, min(size, 64), 8)})
        return read(image, at, size)

    with mock.patch.multiple(CoreImage, word=noting_word, read=noting_read):
        explain_file(core)
    return _spoilt(core, sorted(used), sorted(value for value in used.values() if value > 1 << 20))


def layout(core):
    """`_Py_DebugOffsets`, so the core must be of Python 3.13 or later."""
    with mock.patch.object(locate, "layout_at", wraps=locate.layout_at) as spy:
        explain_file(core)
    start = spy.call_args.args[1]
    return _spoilt(core, list(range(start + 8, start + 800, 8)), list(range(0, 400, 4)))


def _too_slow(*_):
    raise SystemExit(f"over {SECONDS} s")


def main(target, rounds, core=""):
    core, counts = os.path.abspath(core), Counter()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, _too_slow)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        one = {f.__name__: f for f in (dumps, reports, headers, memory, layout)}[target](core)
        for seed in range(int(rounds)):
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            try:
                report = redact(one(random.Random(seed)), ())
                for name in ("text", "md", "junit", "zip" if seed % 10 == 0 else "json"):
                    formats.render(report, name, everything=True)
                counts["read"] += 1
            except HangcheckError:
                counts["refused"] += 1
            except (Exception, SystemExit):
                counts["faults"] += 1
                print(f"seed {seed}: {traceback.format_exc(-3)[-900:]}", file=sys.stderr)
    print(json.dumps(counts))
    return bool(counts["faults"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
