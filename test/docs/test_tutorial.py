"""docs/tutorial.md, command by command. Each ``text`` block must be in the output before it."""

import os
import re
import signal
import sys
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def blocks():
    """Those after the installation, which this environment has had."""
    steps = (ROOT / "docs/tutorial.md").read_text().partition("\n## 1. ")[2]
    return re.findall(r"```(\w+)\n(.*?)```", steps, re.DOTALL)


class Terminal:
    """Runs each command in bash, and keeps what one shell would: its folder, variables and jobs."""

    def __init__(self, ros, folder):
        self.ros, self.folder, self.jobs = ros, folder, []
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.variables = os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"}

    def run(self, command):
        """Returns its output."""
        match command.split():
            case ["cd", folder]:
                self.folder /= folder
            case ["export", setting]:
                self.variables.update([setting.split("=")])
            case ["kill", *jobs]:
                for job in jobs:
                    self.jobs[int(job.removeprefix("%")) - 1].signal(signal.SIGTERM)
            case ["wait"]:
                assert [job.wait() for job in self.jobs] == [0] * len(self.jobs)
            case [*_, "&"]:
                self.jobs.append(self.start(command.removesuffix("&")))
            case ["decision-node", "review", *_]:
                return self.visit(self.start(command))
            case _:
                return self.finish(self.start(command))
        return ""

    def start(self, command):
        # A test run in the background would pass on its deafness to Ctrl-C.
        script = f"exec env --default-signal=INT {command}"
        return self.ros.spawn("bash", "-c", script, cwd=self.folder, env=self.variables)

    def finish(self, process):
        assert process.popen.wait(120) == 0, process.log
        return process.log

    def visit(self, server):
        address = self.ros.until(lambda: re.search(r"http://127\.0\.0\.1:\d+", server.log))[0]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
            assert "show it in yellow" in page.read().decode()
        server.signal(signal.SIGINT)
        return self.finish(server)


@pytest.mark.ros
@pytest.mark.timeout(300)
def test_the_tutorial_runs_and_prints_what_it_shows(ros, tmp_path):
    pytest.importorskip("vision_msgs.msg", reason="run tools/build_interfaces.py")
    (tmp_path / "tools").symlink_to(ROOT / "tools")
    terminal, output = Terminal(ros, tmp_path), ""
    for kind, text in blocks():
        if kind == "sh":
            output = "".join(map(terminal.run, text.replace("\\\n", "").splitlines()))
        else:
            parts = [" ".join(part.split()) for part in re.split(r"\.\.\.|\n", text)]
            assert re.search(".*".join(map(re.escape, parts)), " ".join(output.split())), output
    pages = {path.name for path in terminal.folder.glob("*.html")}
    assert pages == {"tuning.html", "safety.html", "fleet.html"}
