"""Worker processes, which load while the script's own interpreter stays free."""

import multiprocessing
import pickle
import queue
import signal
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

from mpi_trainer.errors import TrainerError


class WorkerTraceback(Exception):  # noqa: N818
    """The cause of an exception that has come from a worker process."""


class Workers:
    """They are forked, so a loader need not be picklable. With none, a thread does the work."""

    def __init__(self, work: Callable[..., None], count: int, loader_name: str) -> None:
        self._work = work
        self._loader_name = loader_name
        self._processes: list[Any] = []
        self._idle: queue.SimpleQueue[tuple[Any, Connection]] = queue.SimpleQueue()
        for _ in range(count):
            ours, theirs = multiprocessing.Pipe()
            process = multiprocessing.get_context("fork").Process(
                target=_work_until_closed, args=(work, theirs, ours)
            )
            process.start()
            theirs.close()
            self._processes.append(process)
            self._idle.put((process, ours))
        self._threads = ThreadPoolExecutor(max(count, 1))

    def submit(self, *arguments: Any) -> Future[None]:
        return self._threads.submit(self._delegate if self._processes else self._work, *arguments)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._processes:
            process.kill()
        self._threads.shutdown()
        while not self._idle.empty():
            process, connection = self._idle.get()
            process.join()
            connection.close()

    def _delegate(self, *arguments: Any) -> None:
        process, connection = self._idle.get()
        try:
            connection.send(arguments)
            failure = connection.recv()
        except (EOFError, OSError):
            process.join()
            code = process.exitcode
            end = signal.Signals(-code).name if code < 0 else f"the exit code {code}"
            raise TrainerError(
                f"a worker process of {self._loader_name} has died, with {end}.",
                "If the host ran out of memory, pass fewer workers. With workers=0, the loader "
                "runs in the script's own process.",
            ) from None
        finally:
            self._idle.put((process, connection))
        if failure:
            error, trace = failure
            raise error from WorkerTraceback(trace)


def _work_until_closed(work: Callable[..., None], tasks: Connection, parents: Connection) -> None:
    parents.close()
    # The script decides when the run stops, and the last step still needs its samples.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    # Their pools of threads do not survive a fork.
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
    if "cv2" in sys.modules:
        sys.modules["cv2"].setNumThreads(0)
    try:
        while True:
            tasks.send(_failure_of(work, tasks.recv()))
    except (EOFError, OSError):
        return


def _failure_of(work: Callable[..., None], arguments: Any) -> tuple[Exception, str] | None:
    try:
        work(*arguments)
    except Exception as error:
        trace = "\n" + traceback.format_exc()
        try:
            return pickle.loads(pickle.dumps(error)), trace
        except Exception:
            return TrainerError(f"the loader has raised {error!r}."), trace
    return None
