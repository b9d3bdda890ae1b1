"""Diagnose a saved snapshot again with today's code, and log every edge and pattern.

Usage: python scripts/replay.py [--snapshot] REPORT.json, or a recording from tests/data/.
With --snapshot, it prints the snapshot's processes instead.
"""

import gzip
import json
import logging
import pprint
import sys
from pathlib import Path

from hangcheck.diagnose import diagnose
from hangcheck.model import codec
from hangcheck.model.snapshot import Snapshot

path = Path(sys.argv[-1])
data = json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
snapshot = codec.restore_repeats(codec.validate(Snapshot, data.get("snapshot", data)))
if "--snapshot" in sys.argv:
    pprint.pp(snapshot.processes, width=120)
    sys.exit()
logging.basicConfig(level=logging.DEBUG, format="%(message)s", stream=sys.stdout)
found = diagnose(snapshot)
print(f"\n{found.kind} ({found.certainty}) at {found.blame}", found.summary, *found.fixes, sep="\n")
