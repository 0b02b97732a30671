"""The manual, against the code that it describes."""

import dataclasses
import re
from pathlib import Path

import grimp
import pytest

from decision_node.core.decision import Cause
from decision_node.core.gate import State
from decision_node.core.policy_schema import MODEL
from decision_node.policy_file import load_policy
from decision_node.ros.settings import Settings

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "decision_node"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FOLDERS = ("bench", "config", "decision_node", "launch", "test", "tools")
SUFFIXES = (".py", ".yaml", ".html", ".js", ".json", ".sdf", ".mk", ".xml")


def page(name):
    return (ROOT / "docs" / name).read_text()


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def leads_somewhere(folder, link):
    name, _, anchor = link.partition("#")
    if not (folder / name).exists():
        return False
    if not anchor:
        return True
    headings = re.findall(r"^#+ (.*)", prose(folder / name), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_link_leads_to_a_file_and_a_heading(path):
    links = re.findall(r"\]\((?!https://)(.*?)\)", prose(path))
    links = [path.name + link if link.startswith("#") else link for link in links]
    assert links and [link for link in links if not leads_somewhere(path.parent, link)] == []


def test_every_page_that_the_code_names_exists():
    files = [*ROOT.iterdir(), *(file for each in FOLDERS for file in (ROOT / each).rglob("*"))]
    named = {
        (file.name, link)
        for file in files
        if file.suffix in SUFFIXES and "samples" not in file.parts
        for link in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_text())
    }
    assert named and [each for each in named if not leads_somewhere(ROOT, each[1])] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [path.name for path in PAGES[1:] if f"](docs/{path.name})" not in readme] == []


def test_every_reason_to_stand_still_is_explained():
    text = page("stopped.md")
    headings = re.findall(r"^## (\w+)$", text, re.MULTILINE)
    assert headings == [*(cause.word for cause in Cause), "latched"]
    quoted = re.findall(r"^\| `(.*?)` \|", text.partition("| The log says")[2], re.MULTILINE)
    states = [
        next(s for s in sorted(State, key=lambda s: len(s.value)) if s.value.startswith(q))
        for q in quoted
    ]
    assert set(states) == set(State)


def test_every_parameter_of_the_node_is_listed():
    text = page("node.md").partition("## Parameters")[2]
    assert [
        each.name for each in dataclasses.fields(Settings) if f"`{each.name}`" not in text
    ] == []


def test_the_example_of_a_stopping_path_loads(tmp_path):
    [example] = re.findall(r"```yaml\n(.*?)```", page("policy.md"), re.DOTALL)
    (tmp_path / "policy.yaml").write_text(example)
    assert load_policy(tmp_path / "policy.yaml").sources["front"].follows_robot


def test_the_example_of_a_second_opinion_loads_and_names_every_key_of_a_model():
    path = ROOT / "config/second_opinion.yaml"
    assert load_policy(path).sources["front"].band
    assert [key for key in MODEL["properties"] if key not in path.read_text()] == []


def files_on_the_robot():
    """What the two commands can import, and the same for each module that they run as a child."""
    graph = grimp.build_graph("decision_node", cache_dir=None)
    # Only check_outputs imports these, and only the offline commands call it.
    for name in ("data.bags.files", "labels.label_file"):
        graph.remove_import(importer="decision_node.cli.results", imported=f"decision_node.{name}")
    waiting = {f"decision_node.{name}" for name in ("__main__", "cli.run", "cli.gate")}
    files = {PACKAGE / "__init__.py"}
    while waiting:
        module = waiting.pop()
        file = ROOT / f"{module.replace('.', '/')}.py"
        if module != "decision_node" and file not in files:
            files.add(file)
            waiting |= graph.find_modules_directly_imported_by(module)
            waiting |= set(re.findall(r'"-m", "(decision_node[\w.]+)"', file.read_text()))
    return files | {data for file in files for data in file.parent.glob("*.yaml")}


def test_the_list_of_files_to_audit_is_complete():
    table = page("safety.md").partition("## The files to audit")[2]
    listed = {
        PACKAGE / folder / name
        for folder, names in re.findall(r"^\| `(.*?)/` \|.*\|(.*)\|$", table, re.MULTILINE)
        for name in re.findall(r"`(.*?)`", names)
    }
    assert listed == files_on_the_robot()
    for folder in {file.parent for file in listed} - {PACKAGE}:
        assert re.fullmatch(r'"""[^"]*"""\n', (folder / "__init__.py").read_text())
