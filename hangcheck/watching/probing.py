"""A run's side of the probe: turn it on, and add what it found to a report."""

from hangcheck import console, files
from hangcheck.errors import HangcheckError
from hangcheck.model.report import Report
from hangcheck.observe.files import Files
from hangcheck.races import log, risks, settings, story
from hangcheck.watching.options import Options

_NO_PAUSE = (
    "seed {} made no pause: the program never came to its lines, they have been edited, or a "
    "debugger or coverage tool has taken over Python's trace function"
)


class Probing:
    def __init__(self, folder: str, options: Options) -> None:
        if not folder:
            raise HangcheckError("--predict and --shake need a temporary folder: set TMPDIR")
        self.folder, self._options = folder, options
        self.variables = settings.prepare(folder, options.predict, options.shake, options.own)

    def add_to(self, report: Report) -> None:
        found, options = log.read(self.folder), self._options
        source = Files(files.working_folder(), options.own)
        if options.predict:
            report.risks = risks.find_risks(found, source)
            if found.is_cut_short and not options.quiet:
                console.complain(risks.CUT_SHORT)
        if options.shake:
            report.shaking = story.describe_pauses(options.shake, found, source)
            if (
                not found.pauses
                and options.shake != "0"
                and not (options.quiet or report.diagnosis)
            ):
                console.complain(_NO_PAUSE.format(options.shake))
