"""The layers hold, and the docs' examples work."""

import ast
import asyncio
import doctest
import importlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from folders import ROOT

import enliven
from enliven._cli import _parser
from enliven._cli.loading import warnings_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_public_name_is_there():
    assert [getattr(enliven, it).__name__ for it in enliven.__all__] == enliven.__all__
    assert set(enliven.__all__) <= set(dir(enliven))
    assert not hasattr(enliven, "Memoire")


def test_a_memoir_loads_no_sdk_or_model_runtime_until_one_is_asked():
    code = "import enliven, sys; enliven.Memoir(':memory:', judge='gemini', api_key='k')"
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    heavy = {
        "google.genai",
        "httpx2",
        "huggingface_hub",
        "onnx",
        "onnxruntime",
        "safetensors",
        "tokenizers",
    }
    assert set(loaded) & {"enliven", *heavy} == {"enliven"}


class Unawait(ast.NodeTransformer):
    """Lets an example use `await` as it would under `python -m asyncio`."""

    def visit_Await(self, node):
        return ast.Call(ast.Name("_wait"), [self.visit(node.value)], [])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_in_a_page_work(page, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    named_json = r"`(\w+\.json)`:\n\n```json\n(.*?)^```"
    for name, text in re.findall(named_json, page.read_text(encoding="utf-8"), re.M | re.S):
        Path(name).write_text(text, encoding="utf-8")
    for text in blocks(page, "yaml"):
        name = re.match(r"# (\w+\.yaml)\n", text)[1]
        Path(name).write_text(text, encoding="utf-8")
        is_a_games = f'Game("{name}"' in "".join(blocks(page, "python"))
        assert name.startswith("faulty") or is_a_games or not warnings_of(name)

    monkeypatch.syspath_prepend(tmp_path)
    for text in blocks(page, "python"):
        module = re.match(r"# (\w+)\.py\n", text)
        assert module, "begin a module with its file's name, or write the example as pycon"
        Path(f"{module[1]}.py").write_text(text, encoding="utf-8")
        monkeypatch.delitem(sys.modules, module[1], raising=False)
        importlib.invalidate_caches()
        importlib.import_module(module[1])

    session = "\n".join(blocks(page, "pycon"))
    examples = doctest.DocTestParser().get_doctest(session, {}, page.name, str(page), 0)
    examples.globs["_wait"] = asyncio.run
    for it in examples.examples:
        it.source = ast.unparse(Unawait().visit(ast.parse(it.source))) + "\n"
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed == 0

    for text in blocks(page, "console"):
        command, expected = text.split("\n", 1)
        _, output, _ = cli(*shlex.split(command.removeprefix("$ enliven ")))
        assert doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS), output
    for command in re.findall(r"^enliven ([^#|\n]*)", "".join(blocks(page, "sh")), re.M):
        _parser().parse_args(shlex.split(command))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    """Those that GitHub gives its headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_in_a_page_leads_to_a_file_and_a_heading(page):
    def works(link):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))

    assert [it for it in links if not works(it)] == []
