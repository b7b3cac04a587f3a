"""Turning C source into loaded libraries, with the system's compiler and a cache on disk.

An entry is a library followed by its SHA-256 digest, which the loader ignores. It is written under
a temporary name and then renamed, so other processes see all of it or nothing.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import hashlib
import importlib.util
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from graphkit.ir import GraphkitError

MAX_CACHE_BYTES = 64 * 2**20
_FLAGS = (
    "-std=gnu11 -O3 -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno "
    "-fno-trapping-math -fopenmp-simd -fPIC -shared -pthread -pipe -w"
)
_ADVICE = (
    "Install gcc or clang (`apt install gcc`, `xcode-select --install`) or graphkit's `cc` extra, "
    'or name a compiler in the CC environment variable. backend="numpy" needs none.'
)
HAS_VECTOR_FORMS = "#pragma omp declare simd notinbranch"
# It loads if the linker and this system have the vector tanh, which came with the last of them, in
# glibc 2.35. It has a vector form of `twice` if the compiler heeds the pragma, as clang does not.
_VECTOR_PROBE = f"""
void _ZGVbN2v_tanh(void), (*vector_tanh)(void) = _ZGVbN2v_tanh;
{HAS_VECTOR_FORMS}
double twice(double x) {{ return x + x; }}
"""
_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "NoSpaceLeft")  # Last, zig's.
_LEAST_ROOM = 2**18
_DIGEST_BYTES = hashlib.sha256().digest_size
_loaded: dict[str, ctypes.PyDLL] = {}


class CompilerError(GraphkitError):
    """There is no C compiler, or it does not work. `summary` leaves out what it has printed."""

    def __init__(self, cause: str, output: object = "", advice: str = _ADVICE) -> None:
        self.summary = f"{cause}. {advice}"
        super().__init__(f"{self.summary}\n{output}".rstrip())


class _DiskFull(CompilerError):
    def __init__(self, output: object) -> None:
        cause = "a kernel cannot be compiled, because the disk is full or cannot be written"
        super().__init__(cause, output, "Free some space, or name another folder in TMPDIR.")


def compiler_command() -> list[str]:
    """The command in `CC` as it is, and then each of our flags that it does not set itself."""
    if os.name != "posix":
        raise CompilerError("the C back end needs Linux or macOS")
    try:
        name, *words = shlex.split(os.environ.get("CC", "")) or _default_compiler()
    except ValueError as error:
        raise CompilerError(f"the CC environment variable is not a command: {error}") from None
    path = shutil.which(name)
    if path is None:
        raise CompilerError(f"the C back end needs a C compiler, and {name!r} was not found")
    host = "-march=native" if os.uname().machine == "x86_64" else "-mcpu=native"
    given = set(map(_option, words))
    return [path, *words, *(x for x in (*_FLAGS.split(), host) if _option(x) not in given)]


def _default_compiler() -> list[str]:
    """The system's, or failing that the one that the `cc` extra brings."""
    found = next(([x] for x in ("cc", "gcc", "clang") if shutil.which(x)), None)
    zig = None if found else importlib.util.find_spec("ziglang")
    if zig is not None and zig.origin is not None:
        return [str(Path(zig.origin).with_name("zig")), "cc"]
    return found or ["cc"]


def _option(flag: str) -> str:
    """What a flag sets: the same for `-O1` and `-O3`, and for `-fwrapv` and `-fno-wrapv`."""
    return re.sub(r"^-O.+", "-O3", flag).replace("-fno-", "-f").partition("=")[0]


def has_vector_math() -> bool:
    """Whether the compiler can call vector forms of all the C library's transcendentals."""
    return _has_vector_math(os.environ.get("CC"))


@functools.cache
def _has_vector_math(compiler: str | None) -> bool:
    try:
        (library,) = load_libraries([_VECTOR_PROBE])
    except _DiskFull:
        raise
    except CompilerError:
        return False
    return hasattr(library, "_ZGVbN2v_twice")


def load_libraries(sources: Sequence[str], flags: Sequence[str] = ()) -> list[ctypes.PyDLL]:
    """A library for each source: from this process, from the cache, or newly compiled."""
    command = [*compiler_command(), *flags]
    binary = os.stat(command[0])
    setting = repr((command, binary.st_size, binary.st_mtime_ns, _processor()))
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
    import tempfile

    try:
        scratch = tempfile.TemporaryDirectory(prefix="graphkit-")
    except OSError as error:
        raise _DiskFull(error) from None
    with scratch:
        library = Path(scratch.name, f"{key}.so")
        _compile(command, source, library)
        if folder is not None:
            with (
                contextlib.suppress(OSError),  # Closing deletes it, unless it has been renamed.
                tempfile.NamedTemporaryFile(suffix=".partial", dir=folder) as partial,
            ):
                partial.write(_sealed(key, library.read_bytes()))
                partial.flush()
                os.replace(partial.name, folder / library.name)
        if folder is None or not _load_entry(folder, key):
            try:
                _loaded[key] = ctypes.PyDLL(str(library))
            except OSError as error:
                raise CompilerError(f"a compiled kernel cannot be loaded: {error}") from None


def _compile(command: list[str], source: str, library: Path) -> None:
    import subprocess

    linked = ["-lmvec", "-lm"] if HAS_VECTOR_FORMS in source else ["-lm"]
    arguments = [*command, "-x", "c", "-", "-o", str(library), *linked]
    try:
        done = subprocess.run(arguments, input=source.encode(), capture_output=True)
    except OSError as error:
        raise CompilerError(f"{command[0]} cannot be run: {error}") from None
    if done.returncode or not library.exists():
        output = done.stderr.decode(errors="replace")
        is_full = shutil.disk_usage(library.parent).free < _LEAST_ROOM
        if is_full or any(message in output for message in _NO_ROOM):
            raise _DiskFull(output[:2000])
        raise CompilerError(f"{command[0]} could not compile a kernel", output[:2000])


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
