"""Turning C source into loaded libraries, with the system's compiler and a cache on disk.

An entry is a library followed by its SHA-256 digest, which the loader ignores. It is written under
a temporary name and then renamed, so other processes see all of it or nothing.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from graphkit.ir import GraphkitError

MAX_CACHE_BYTES = 64 * 2**20
_FLAGS = (
    "-std=gnu11 -O3 -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno "
    "-fno-trapping-math -fopenmp-simd -fPIC -shared -pthread -pipe -w"
)
_ADVICE = (
    "Install gcc or clang (`apt install gcc`, `xcode-select --install`), name one in the CC "
    'environment variable, or leave out backend="c": the default back end needs no compiler.'
)
_DIGEST_BYTES = hashlib.sha256().digest_size
_loaded: dict[str, ctypes.PyDLL] = {}


def compiler_command() -> list[str]:
    """The compiler and its flags. Flags in `CC` come last, so they win."""
    if os.name != "posix":
        raise GraphkitError('backend="c" needs Linux or macOS; use the default back end')
    name, *extra = shlex.split(os.environ.get("CC", "")) or ["cc"]
    path = shutil.which(name)
    if path is None:
        raise GraphkitError(
            f'backend="c" needs a C compiler, and {name!r} was not found. {_ADVICE}'
        )
    host = "-march=native" if os.uname().machine == "x86_64" else "-mcpu=native"
    launched = extra[:1] if extra and not extra[0].startswith("-") else []  # As in `ccache gcc`.
    return [path, *launched, *_FLAGS.split(), host, *extra[len(launched) :]]


@functools.cache
def has_vector_math() -> bool:
    """Whether the C library has vector forms of all its transcendentals, as glibc 2.35 does."""
    if sys.platform != "linux" or os.uname().machine != "x86_64":
        return False
    try:
        return hasattr(ctypes.CDLL("libmvec.so.1"), "_ZGVbN2v_tanh")
    except OSError:
        return False


def load_libraries(sources: Sequence[str], flags: Sequence[str] = ()) -> list[ctypes.PyDLL]:
    """A library for each source: from this process, from the cache, or newly compiled."""
    command = [*compiler_command(), *flags]
    binary = os.stat(command[0])
    setting = repr((command, binary.st_size, binary.st_mtime_ns, _processor(), has_vector_math()))
    keys = [hashlib.sha256((setting + source).encode()).hexdigest()[:40] for source in sources]
    wanted = {key: source for key, source in zip(keys, sources) if key not in _loaded}
    folder = _cache_folder() if wanted else None
    missing = [key for key in wanted if folder is None or not _load_entry(folder, key)]
    if missing:
        from concurrent.futures import ThreadPoolExecutor

        def build(key: str) -> None:
            _build(command, wanted[key], key, folder)

        try:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                builds = [pool.submit(build, key) for key in missing[1:]]
                build(missing[0])
        except RuntimeError:  # No thread can start, as when Python is exiting.
            builds = []
            for key in missing:
                build(key)
        for finished in builds:
            finished.result()
        if folder is not None:
            _trim(folder)
    return [_loaded[key] for key in keys]


@functools.cache
def _processor() -> str:
    """What `-march=native` depends on. Machines may share a home folder."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
        first = file.read(8192).partition("\n\n")[0].splitlines()
        return repr([x for x in first if x.startswith(("model", "flags", "Features", "CPU part"))])
    return repr(os.uname())


def _cache_folder() -> Path | None:
    """The cache, unless it cannot be made or others can write to it: its contents get run."""
    import platformdirs

    folder = platformdirs.user_cache_path("graphkit") / "c"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    return folder if status.st_uid == os.getuid() and not status.st_mode & 0o022 else None


def _load_entry(folder: Path, key: str) -> bool:
    path = folder / f"{key}.so"
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if entry == _sealed(key, entry[:-_DIGEST_BYTES]):
            _loaded[key] = ctypes.PyDLL(str(path))
            os.utime(path)  # The entries used longest ago are the first to go.
    return key in _loaded


def _sealed(key: str, library: bytes) -> bytes:
    return library + hashlib.sha256(key.encode() + library).digest()


def _build(command: list[str], source: str, key: str, folder: Path | None) -> None:
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory(prefix="graphkit-") as scratch:
        library = Path(scratch, f"{key}.so")
        linked = ["-lmvec", "-lm"] if has_vector_math() else ["-lm"]
        arguments = [*command, "-x", "c", "-", "-o", str(library), *linked]
        try:
            done = subprocess.run(arguments, input=source.encode(), capture_output=True)
        except OSError as error:
            raise GraphkitError(f"{command[0]} cannot be run: {error}. {_ADVICE}") from None
        if done.returncode or not library.exists():
            output = done.stderr.decode(errors="replace")[:2000]
            raise GraphkitError(f"{command[0]} could not compile a kernel. {_ADVICE}\n{output}")
        if folder is not None:
            with contextlib.suppress(OSError):
                handle, partial = tempfile.mkstemp(".partial", dir=folder)
                with open(handle, "wb") as file:
                    file.write(_sealed(key, library.read_bytes()))
                os.replace(partial, folder / library.name)
        if folder is None or not _load_entry(folder, key):
            try:
                _loaded[key] = ctypes.PyDLL(str(library))
            except OSError as error:
                raise GraphkitError(f"a compiled kernel cannot be loaded: {error}") from None


def _trim(folder: Path) -> None:
    entries = []
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            with contextlib.suppress(OSError):  # Another process may be trimming too.
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > MAX_CACHE_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
