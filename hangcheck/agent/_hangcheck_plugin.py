"""For `hangcheck run --pytest`: have pytest load the plugin, though hangcheck is not installed.

hangcheck's own folder is made importable as `_hangcheck`. Only the modules that the plugin needs
inside pytest are ever imported from it. They use nothing but pytest and the standard library, run
on Python 3.7, and import each other by relative names.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PACKAGE = "_hangcheck"
_FOLDERS = ("", "/agent", "/guard", "/pytest_plugin")
"""The folders of hangcheck from which the plugin imports."""
_machinery: "Any" = sys.modules["_frozen_importlib_external"]


class _HidingLoader(_machinery.SourceFileLoader):  # type: ignore[misc]
    """A loader that drops the code's file name, to keep it out of the project's coverage report."""

    def get_code(self, name: str) -> "Any":
        code = super().get_code(name)
        __import__("_imp")._fix_co_filename(code, "<hangcheck plugin>")
        return code


def register_plugin(agent_folder: str, settings: str) -> None:
    """Add the plugin to those that pytest always loads, once `_pytest.config` has been imported."""
    # Finders are cached by path. This spelling keeps ours apart from an installed hangcheck's.
    home = agent_folder + "/.."
    for folder in _FOLDERS:
        finder = _machinery.FileFinder(home + folder, (_HidingLoader, [".py"]))
        sys.path_importer_cache[home + folder] = finder
    package = sys.modules[_PACKAGE] = type(sys)(_PACKAGE)
    vars(package).update(__path__=[home], SETTINGS=settings)
    config: "Any" = sys.modules["_pytest.config"]
    config.default_plugins += (_PACKAGE + ".pytest_plugin.brought",)
