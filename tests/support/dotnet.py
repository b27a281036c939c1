"""Builds C# programs against clients/csharp, and runs them on .NET and on Mono.

It calls the SDK's compiler itself, so nothing is restored and no build server is left running.
"""

import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from folders import ROOT, TESTS
from servers import environment

CLIENT = ROOT / "clients" / "csharp"
SCENARIOS = TESTS / "heavy" / "csharp"
RUNTIMES = ["dotnet", "mono"]
QUIET = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1", "DOTNET_EnableDiagnostics": "0"}
_INSTALLED = {"dotnet": "dotnet/lib/dotnet/dotnet", "mono": "mono/bin/mono"}


@cache
def find(runtime):
    """The one that `make` installed in the virtual environment, or else the system's."""
    ours = Path(sys.prefix, _INSTALLED[runtime])
    if not (program := ours if ours.exists() else shutil.which(runtime)):
        pytest.fail(f"{runtime} is missing: run `make dotnet`", pytrace=False)
    return Path(program).resolve()


def _newest(folder):
    versions = [it for it in folder.glob("*.*") if it.name.replace(".", "").isdigit()]
    if not versions:
        pytest.fail(f"{folder} is empty: run `make dotnet`", pytrace=False)
    return max(versions, key=lambda it: list(map(int, it.name.split("."))))


def compile_to(output, sources, *options, references=None):
    """As C# 9 with warnings as errors, by default against .NET Standard 2.0.

    That is a subset of Unity's 2.1, and the only one whose reference assembly comes with the SDK.
    """
    sdk = _newest(find("dotnet").parent / "sdk")
    command = [
        *[find("dotnet"), sdk / "Roslyn" / "bincore" / "csc.dll", "-nologo", "-noconfig"],
        *["-nostdlib", "-langversion:9", "-warnaserror", "-warn:9999", "-optimize"],
        *[f"-reference:{it}" for it in references or [sdk / "ref" / "netstandard.dll"]],
        *["-debug:embedded", f"-out:{output}", *options, *sources],
    ]
    done = subprocess.run(command, env=environment(QUIET), capture_output=True, text=True)
    if done.returncode:
        pytest.fail(done.stdout + done.stderr, pytrace=False)


def modern_references():
    """Those of the installed .NET, which Godot's projects are compiled against."""
    pack = _newest(find("dotnet").parent / "packs" / "Microsoft.NETCore.App.Ref")
    return sorted(pack.glob("ref/*/*.dll"))


class Program:
    """The client as a library, and a program that uses it, both built into `folder`.

    The default is the tests' program, whose first argument names a scenario.
    """

    def __init__(self, folder, sources=None, *options):
        self._folder, self._file = Path(folder), Path(folder, "Program.exe")
        library = self._folder / "Enliven.dll"
        # The XML file has the compiler check the documentation comments.
        documented = [f"-doc:{library.with_suffix('.xml')}", "-nowarn:1591"]
        compile_to(library, sorted(CLIENT.glob("*.cs")), "-target:library", *documented)
        sources = sources or sorted(SCENARIOS.glob("*.cs"))
        compile_to(self._file, sources, f"-reference:{library}", *options)

        version = _newest(find("dotnet").parent / "shared" / "Microsoft.NETCore.App").name
        framework = {"name": "Microsoft.NETCore.App", "version": version}
        config = self._file.with_suffix(".runtimeconfig.json")
        config.write_text(json.dumps({"runtimeOptions": {"framework": framework}}))

    def start(self, *arguments, runtime="dotnet", env=None, **options):
        """Its three streams are text pipes. `options` go to `Popen`."""
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(
            [find(runtime), self._file, *map(str, arguments)],
            env=environment(QUIET | {"LC_ALL": "C.UTF-8"} | (env or {})),
            encoding="utf-8",
            **pipes | options,
        )

    def run(self, *arguments, timeout=60, **options):
        """Returns the lines that it printed, and fails the test unless it exits with 0."""
        with self.start(*arguments, **options) as process:
            try:
                output, errors = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert process.returncode == 0, output + errors
        return output.splitlines()
