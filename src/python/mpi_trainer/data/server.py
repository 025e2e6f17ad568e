"""Answers the questions of this host's ranks: see src/data/sources/script."""

import contextlib
import json
import os
import socket
import struct
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpi_trainer.data.batch import Batch
from mpi_trainer.data.blocks import Blocks
from mpi_trainer.data.shared import SharedFile, place_in_file, stored_type, write_arrays
from mpi_trainer.data.sources import ArrangedLoader


@dataclass
class Feed:
    address: Path  # What trainer takes as --data.
    failure: Exception | None = None

    def raise_failure(self) -> None:
        if self.failure:
            raise self.failure from self.failure.__cause__


def address_only(name: str, address: Path) -> Feed:
    """For data that another script on this host serves."""
    address.write_text(json.dumps({"script": name}))
    return Feed(address)


@contextlib.contextmanager
def serve(data: Batch | ArrangedLoader, name: str, address: Path) -> Iterator[Feed]:
    feed = address_only(name, address)
    with contextlib.ExitStack() as stack:
        blocks = None
        if isinstance(data, Batch):
            description = {"name": "the script's arrays", "arrays": _share(data, stack)}
        else:
            blocks = stack.enter_context(contextlib.closing(Blocks(data)))
            description = {**_describe(data), "arrays": _share(blocks.first, stack)}
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind("\0" + name)
        listener.listen(socket.SOMAXCONN)
        accepting = threading.Thread(target=_accept, args=(listener, description, blocks, feed))
        accepting.start()
        stack.callback(accepting.join)
        stack.callback(listener.shutdown, socket.SHUT_RDWR)
        yield feed


def _describe(data: ArrangedLoader) -> dict[str, Any]:
    loader = data.loader
    advice = (
        f"Give it more workers than {loader.workers}, and the cores for them, or make it quicker"
    )
    if loader.is_stream:
        advice = "A stream has one thread. Make it a Sequence or a Dataset, which has workers"
    return {"name": loader.name, "samples": loader.samples, "advice": advice}


def _share(batch: Batch, stack: contextlib.ExitStack) -> list[dict[str, Any]]:
    """A memory map stays where it is. Any other array is copied once, for all ranks."""
    places: dict[int, Any] = {}
    described = []
    for role, name, array in batch.named():
        if place := place_in_file(array):
            places[id(array)] = (*place, array.dtype)
        elif id(array) not in places:  # An autoencoder's targets are its inputs.
            copy = stack.enter_context(contextlib.closing(SharedFile()))
            write_arrays(copy.path, [array], [stored_type(array)])
            places[id(array)] = (copy.path, 0, stored_type(array))
        file, offset, dtype = places[id(array)]
        stored = {
            "kind": dtype.kind.replace("b", "u"),
            "bytes": dtype.itemsize,
            "shape": array.shape,
        }
        described.append({"role": role, "name": name, "file": file, "offset": offset, **stored})
    return described


def _accept(listener: socket.socket, *answering: Any) -> None:
    with contextlib.suppress(OSError):  # The listener has been shut down.
        while True:
            connection, _ = listener.accept()
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", peer)[1] == os.geteuid():
                threading.Thread(target=_answer, args=(connection, *answering), daemon=True).start()
            else:
                connection.close()


def _answer(
    connection: socket.socket, description: dict[str, Any], blocks: Blocks | None, feed: Feed
) -> None:
    with contextlib.suppress(OSError), connection, connection.makefile(encoding="utf-8") as lines:
        for line in lines:
            question = json.loads(line)
            try:
                answer = blocks.find(**question) if blocks and question else description
            except Exception as error:
                feed.failure = feed.failure or error
                cause = f"{description['name']} has failed, with {type(error).__name__}: {error}"
                answer = {"cause": cause, "remedy": "The script's traceback says where."}
            connection.sendall(
                json.dumps(answer, ensure_ascii=False).encode(errors="replace") + b"\n"
            )
