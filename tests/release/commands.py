"""What can be known of a shell script without running it: that the names it uses are ours."""

import functools
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import PurePath

from tree import BUILD, ENVIRONMENT, ROOT, run

PROGRAMS = {"devctl", "devmuxd", "devmux-train", "devmux-bench", "devmux-kubernetes"}
ASSIGNMENT = re.compile(r"\w+=.*")


@functools.cache
def _make_targets() -> set[str]:
    """From make's own database. Asked about a goal that has no rule, it runs nothing."""
    command = ["make", "--print-data-base", "--question", "no-such-goal"]
    environment = {"PATH": ENVIRONMENT["PATH"]}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    return set(re.findall(r"^([\w./-]+):(?!=)", done.stdout, re.MULTILINE))


@functools.cache
def usage(program: str, *verb: str) -> str:
    if program.endswith(".py"):
        return run(BUILD / "python-env/bin/python", "-B", ROOT / program, "--help")
    return run(BUILD / "bin" / program, *verb, "--help")


def _simple_commands(script: str) -> Iterator[list[str]]:
    """A command that another one runs, after `--`, counts by itself."""
    script = re.sub(r"<<-?'?(\w+)'?(.*\n)(?:.*\n)*?\s*\1\n", r"\2", script.replace("\\\n", " "))
    lexer = shlex.shlex(script.replace("\n", "\n;"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words: list[str] = []
    for word in [*lexer, ";"]:
        if word == "--" or not word.strip(";&|()<>"):
            yield words
            words = []
        elif words or not (word in ("sudo", "env", "exec") or ASSIGNMENT.fullmatch(word)):
            words.append(word)


def devctl_verbs() -> list[list[str]]:
    overview = usage("devctl").partition("Verbs:\n")[2].partition("\n\n")[0]
    return [verb.split() for verb in re.findall(r"^  ([a-z]+(?: [a-z]+)?)", overview, re.M)]


def _devctl_verb(arguments: list[str]) -> list[str]:
    words = [word for word in arguments if re.fullmatch(r"[a-z]+", word)]
    for verb in devctl_verbs():
        if words[: len(verb)] == verb:
            return verb
    assert not words, f"devctl has no verb '{words[0]}'"
    return []


def check(script: str) -> None:
    for first, *arguments in filter(None, _simple_commands(script)):
        program = PurePath(first).name
        if program.startswith("python") and arguments and arguments[0].startswith("client/"):
            program = arguments.pop(0)
        if program == "make":
            for goal in arguments:
                if re.fullmatch(r"[a-z][\w-]*", goal):
                    assert goal in _make_targets(), f"make has no target '{goal}'"
        elif program in PROGRAMS or program.startswith("client/"):
            text = usage(program, *(_devctl_verb(arguments) if program == "devctl" else []))
            flags = re.findall(r"(?<![\w-])--?[a-z][\w-]*", text)
            for flag in (word.partition("=")[0] for word in arguments):
                if re.match(r"--?[a-z]", flag):
                    assert flag in flags, f"{program} has no flag '{flag}' there"
