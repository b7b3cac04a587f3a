"""Working in another process, which a wrong kernel can crash, hang or fill."""

import gc
import multiprocessing
import resource
import signal
import warnings

from differential.timing import fatal_after

MOST_BYTES = 4 * 2**30
PROCESSOR_SECONDS = 30
CLOCK_SECONDS = 180
"""A deadlock takes no processor time."""


class DiedError(Exception):
    """The process ended before it had an answer."""


class Worker:
    """A process that is replaced when it dies."""

    def __enter__(self):
        self._start()
        return self

    def __exit__(self, *_):
        self._stop()

    def call(self, function, *args):
        self.connection.send((function, args))
        try:
            return self.connection.recv()
        except EOFError:
            self.process.join()
        code = self.process.exitcode
        self._stop()
        self._start()
        if -code in (signal.SIGPROF, signal.SIGALRM):
            raise DiedError("it does not end")
        raise DiedError(f"the process died: {signal.strsignal(-code) if code < 0 else code}")

    def _start(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["differential.harness", "networkx"])
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()

    def _stop(self):
        self.process.kill()
        self.process.join()
        self.connection.close()


def _serve(connection):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    gc.freeze()  # Or every full collection goes through all that the imports made.
    gc.set_threshold(50_000)
    while True:
        function, args = connection.recv()
        signal.alarm(CLOCK_SECONDS)
        with fatal_after(PROCESSOR_SECONDS):
            connection.send(function(*args))
        signal.alarm(0)
