"""The labelled programs: how one is run, and what a right verdict on it is."""

import gzip
import json

from support import DATA, TESTS

FOLDER = TESTS / "programs"
BACKGROUNDS = ("pulse", "telemetry", "probed", "churn")
LABELS = json.loads((FOLDER / "labels.json").read_text())
for label in LABELS:
    label["name"] = label["file"].partition("/")[2].removesuffix(".py")
BY_NAME = {label["name"]: label for label in LABELS}
HANGS = [label for label in LABELS if label["kind"] != "healthy"]
HEALTHY = [label for label in LABELS if label["kind"] == "healthy"]
LIBRARIES = [label for label in LABELS if label["file"].startswith("libraries")]
# Ray listens on every interface.
ISOLATED = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-")


def run(lab, label, *flags, beside=None, **options):
    """The background starts on the first line, so that the labelled lines stay where they are."""
    source = (FOLDER / label["file"]).read_text()
    if beside:
        lab.write((FOLDER / "backgrounds.py").read_text(), "backgrounds.py")
        source = f"import backgrounds; backgrounds.{beside}(); {source}"
    if "ray" in label["needs"]:
        return lab.call(*ISOLATED, *lab.command(source, *flags), **options)
    return lab.run(source, *flags, **options)


def limits(label):
    """A stall comes when the program hangs, however long it takes to get there."""
    if label["kind"] == "busy-loop":
        return ["--timeout", str(time_to_hang(label))]
    return ["--end-if-stuck", "--stall", "4", "--timeout", "100"]


def time_to_hang(label):
    if "starts" in label:
        return 6 + 4 * label["starts"]
    return 25 if "jax" in label["needs"] else 15 if label["needs"] else 6


def kind_is_right(label, kind):
    return kind in (label["kind"], *label["also_ok"])


def line_is_right(label, file, line):
    return file == "program.py" and line in label["blame"]


def recording(name, beside=None):
    return DATA / "programs" / f"{name}{f'+{beside}' if beside else ''}.json.gz"


def snapshot(path):
    from hangcheck.model import codec
    from hangcheck.model.snapshot import Snapshot

    data = json.loads(gzip.decompress(path.read_bytes()))
    return codec.restore_repeats(codec.validate(Snapshot, data))
