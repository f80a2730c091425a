"""These tests start Python under warpcheck. `run` makes their environments, and installs the wheel in this one."""

import os
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

HERE = Path(__file__).parent


class Project:
    """A folder with a copy of `programs`. Its name is as awkward as a user's may be."""

    def __init__(self, folder):
        self.folder = shutil.copytree(HERE / "programs", folder / "a café")
        self.home = folder / "home"
        self.home.mkdir()

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def run(self, *command, env="cuda12", **variables):
        """Returns the exit status and all output. Clients get an empty home, and warpcheck keeps its cache."""
        scripts = [Path(sys.prefix).with_name(env) / "bin", Path(sys.prefix, "bin")]
        cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "warpcheck")
        variables = {"WARPCHECK_CACHE": str(cache)} | os.environ | variables
        variables |= {"HOME": str(self.home), "XDG_CACHE_HOME": str(self.home / ".cache")}
        variables["PATH"] = os.pathsep.join([*map(str, scripts), os.environ["PATH"]])
        variables = {name: value for name, value in variables.items() if not name.startswith("PYTEST_")}
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, cwd=self.folder, env=variables, check=False, **options)
        print(done.stdout)
        return done.returncode, done.stdout

    def results(self):
        """The text of each test in `junit.xml` that did not pass, and `None` for each that did."""
        cases = ElementTree.parse(self.folder / "junit.xml").iter("testcase")
        return {case.get("name"): next((f"{it.tag}: {it.text}" for it in case), None) for case in cases}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
