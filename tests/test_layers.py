"""Folders depend one way, and the platform is known to one file."""

import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCES = {
    path.relative_to(ROOT): path.read_text()
    for top in ("compiler", "runtime")
    for path in (ROOT / top).rglob("*.[ch]pp")
}
LAYERS = ["system", "data", "engine", "infer", "results", "workflows", "cli", "python"]


def includes():
    for path, text in SOURCES.items():
        for name in re.findall(r'#include "((?:compiler|runtime)/.*)"', text):
            yield path, Path(name)


def test_each_layer_uses_only_those_below_it():
    def height(path):
        return LAYERS.index(path.parts[1]) if path.parts[0] == "runtime" else -1

    assert [(str(user), str(used)) for user, used in includes() if height(used) > height(user)] == []


def test_no_folders_side_by_side_use_each_other():
    order = graphlib.TopologicalSorter()
    for user, used in includes():
        for depth in range(1, min(len(user.parts), len(used.parts))):
            if user.parts[:depth] != used.parts[:depth]:
                order.add(user.parts[:depth], used.parts[:depth])
                break
    assert len(list(order.static_order())) > 20


def test_no_two_headers_define_one_type():
    """The linker would silently give both the same destructor."""
    names = [
        (re.findall(r"^namespace (\S+) \{", text, re.MULTILINE)[0], name)
        for path, text in SOURCES.items()
        if path.suffix == ".hpp"
        for name in re.findall(r"^(?:struct|class) (\w+) [{:]", text, re.MULTILINE)
    ]
    assert len(names) > 100
    assert sorted({name for name in names if names.count(name) > 1}) == []


def test_one_file_knows_the_platform():
    calls = re.compile(
        r'<(sys/\w+|unistd|fcntl|dlfcn|sched|malloc|\w+intrin)\.h>|<csignal>|mk\w+temp|"/?proc/'
    )
    assert [str(path) for path, text in SOURCES.items() if calls.search(text)] == [
        "runtime/system/platform.cpp"
    ]
