"""`./dev install`, completion, and the grammar for editors."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.mark.skipif("FAMC" in os.environ, reason="FAMC names an executable that ./dev did not build")
def test_an_installed_copy_can_be_moved_and_needs_no_tools(tmp_path):
    for _ in range(2):
        subprocess.run([ROOT / "dev", "install", "a prefix"], cwd=tmp_path, check=True, capture_output=True)
    famc = (tmp_path / "a prefix").rename(tmp_path / "moved") / "bin/famc"

    def run(words, **variables):
        environment = {"PATH": "", "OMP_NUM_THREADS": "1"} | variables
        options = {"cwd": tmp_path, "env": environment, "check": True, "capture_output": True, "text": True}
        return subprocess.run([famc, *words.split()], **options).stdout

    run("simulate mofa --set factor=2 --size sample=30 --size rna.feature=20 --out sim")
    run("fit mofa --data rna=sim/rna.y.tsv --out fit")
    assert json.loads((tmp_path / "fit/summary.json").read_text())["status"] == "converged"
    libraries = re.findall(r"=> (.*) \(0x", run("", LD_TRACE_LOADED_OBJECTS="1"))
    assert any("libhdf5" in path for path in libraries)
    assert all(path.startswith((str(tmp_path), "/lib", "/usr/lib")) for path in libraries)


def test_completion_offers_commands_options_choices_and_models(famc):
    def offers(*words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _famc; echo "${COMPREPLY[@]}"'
        command = ["bash", "-c", script, ROOT / "runtime/cli/completion.bash", famc.executable, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()

    assert offers("ex") == ["export", "explain"]
    assert offers("report", "results", "--an") == ["--annotate"]
    assert offers("export", "results", "--format", "h5") == ["h5ad", "h5mu"]
    assert offers("fit", "") == sorted(path.stem for path in (ROOT / "models").glob("*.fam"))
    assert offers("fit", "mofa", "--out", "") == []


def test_the_editors_grammar_knows_each_keyword_where_it_is_one():
    rules = json.loads((ROOT / "grammar/vscode/fam.tmLanguage.json").read_text())["patterns"]
    scanner = re.compile("|".join(f"({rule['match']})" for rule in rules), re.MULTILINE)

    def keywords(text):
        found = [(match[0].strip(), rules[match.lastindex - 1]["name"]) for match in scanner.finditer(text)]
        return {word for word, scope in found if scope in ("keyword.control.fam", "keyword.other.fam")}

    shipped = "\n".join(path.read_text() for path in [*ROOT.glob("models/*.fam"), *ROOT.glob("stdlib/*.fam")])
    rare = '\nimport "a.fam"\nobserve y ~ Normal(0, 1) weight 2\ntarget += 1\n'
    assert keywords(shipped + rare) == set(re.findall(r"'([a-z]+)';", (ROOT / "grammar/Fam.g4").read_text()))
    assert keywords("let a = target + weight - data * default # latent b") == {"let"}
