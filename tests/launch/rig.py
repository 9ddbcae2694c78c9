"""Runs the launch scripts with stand-in programs first on PATH, and reads their records."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

LAUNCH = Path(__file__).parents[2] / "launch"
PROGRAMS = ["gcloud", "kubectl", "python", "python3", "sbatch", "scontrol", "srun", "uv"]
TOKEN = "hf_made_up_for_tests"
AWKWARD = [
    "two  words",
    "it's \"quoted\" ''",
    "$(echo run) `echo run`",
    "$HOME ${HOME} $$ $(DEMPT_COORDINATOR) $$(DEMPT_COORDINATOR)",
    "a; b & c | d > e # f",
    "one\n\ntwo\r\n",
    "--config.prompt=Tradúcelo 翻译 🙂\x85\u2028 \t\x1b",
    "back\\slash\\\\ \\n \\& %s",
    "*",
    "~",
    "",
    "no",
]


class Rig:
    """A folder with stand-in programs, in which a launch script can run."""

    def __init__(self, folder):
        self.root = root = folder / "a folder"
        self.launch = LAUNCH
        for name in ("bin", "home", "worker0", "worker1"):
            (root / name).mkdir(parents=True)
        stand_in = [sys.executable, "-IS", str(Path(__file__).with_name("stand_in.py")), str(root)]
        for program in PROGRAMS:
            path = root / "bin" / program
            path.write_text(f'#!/bin/sh\nexec {shlex.join(stand_in)} {program} "$@"\n')
            path.chmod(0o755)
        self.env = {"PATH": f"{root / 'bin'}:{os.environ['PATH']}", "HOME": str(root / "home")}
        (root / "calls.jsonl").touch()
        self.plan()

    def plan(self, **plan):
        """Sets how the stand-ins behave from now on."""
        (self.root / "plan.json").write_text(json.dumps(plan))

    def start(self, script, *args, **env):
        # Tests that run in the background ignore SIGINT, and a script would inherit that.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return subprocess.Popen(
            ["bash", self.launch / script, *args],
            cwd=self.root,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def run(self, script, *args, status=0, **env):
        """Checks the exit status, and returns standard output and standard error."""
        process = self.start(script, *args, **env)
        output, errors = (stream.decode() for stream in process.communicate(timeout=60))
        assert process.returncode == status, errors
        return output, errors

    def calls(self, program=None):
        lines = (self.root / "calls.jsonl").read_text().split("\n")[:-1]
        return [call for call in map(json.loads, lines) if program in (None, call["program"])]

    def forget(self):
        (self.root / "calls.jsonl").write_text("")

    def wait_for(self, program, count):
        deadline = time.monotonic() + 30
        while len(calls := self.calls(program)) < count:
            assert time.monotonic() < deadline, f"{program} was called {len(calls)} times"
            time.sleep(0.01)
        return calls

    @contextlib.contextmanager
    def holding(self, processes, **plan):
        """Keeps the listed processes running until SIGTERM, and stops them if the test fails."""
        self.plan(hold=processes, **plan)
        try:
            yield
        except BaseException:
            for job in self.calls("dempt"):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(job["pid"], signal.SIGTERM)
            raise
