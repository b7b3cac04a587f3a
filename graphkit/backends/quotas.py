"""The CPU quotas that Linux's control groups, of version 1 or 2, put on a process."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# For each file system of control groups, the files that hold a quota and its period.
_QUOTA_FILES = {"cgroup2": ["cpu.max"], "cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def cpu_quotas(process: Path = Path("/proc/self")) -> list[int]:
    """The quotas, in whole CPUs, of a process's control group and of the groups above it."""
    quotas = []
    with contextlib.suppress(OSError, ValueError):  # Only Linux has these files.
        for folder, system in _groups(process):
            with contextlib.suppress(OSError, ValueError):  # No quota is no file, "max" or -1.
                text = " ".join((folder / name).read_text() for name in _QUOTA_FILES[system])
                allowed, period = map(int, text.split())
                if allowed > 0:
                    quotas.append(math.ceil(allowed / period))
    return quotas


def _groups(process: Path) -> Iterator[tuple[Path, str]]:
    """The folder and file system of each group that limits the process, as far as they are seen."""
    member_of = {}
    for line in _lines(process / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            member_of["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(process / "mountinfo"):
        mount, _, source = line.partition(" - ")
        system, _, options = source.split(" ")
        if system in member_of and (system == "cgroup2" or "cpu" in options.split(",")):
            root, mount_point = map(_unescaped, mount.split(" ")[3:5])
            for group in member_of[system], *member_of[system].parents:
                if group.is_relative_to(root):  # A container mounts only its own part of the tree.
                    yield Path(mount_point, group.relative_to(root)), system


def _lines(file: Path) -> list[str]:
    return [os.fsdecode(line) for line in file.read_bytes().splitlines()]


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), path)
