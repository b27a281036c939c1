"""Tells PyInstaller of the built-in files, the viewer, and the modules that are loaded by name."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

datas = collect_data_files("enliven", excludes=["**/*.pyi"])
hiddenimports = collect_submodules(
    "enliven", lambda name: not name.startswith(("enliven._cli", "enliven._pyi", "enliven.__"))
)
