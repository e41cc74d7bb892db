"""Writes that a crash or a full disk cannot leave half done, and archives that hold no code."""

import contextlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from xyjax.errors import RequestError

FORMAT_VERSION = 2


def temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.part")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Makes a failed write, as on a full disk, name its file."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise OSError(error.errno, cause, str(path)) from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    temporary = temporary_name(path)
    try:
        with writing(path), temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Writes a file whole or not at all.

    Args:
        path: Of the file.
        text: Stored as UTF-8.
    """
    with replacing(path) as file:
        file.write(text.encode())


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a damaged or foreign file raises into one line that names it."""
    try:
        yield
    except FileNotFoundError:
        raise RequestError(f"{path} does not exist.") from None
    except NewerFormatError:
        raise
    except (
        ValueError,
        KeyError,
        TypeError,
        IndexError,
        AttributeError,
        OSError,
        EOFError,
        NotImplementedError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        cause = str(error).splitlines()[0].rstrip(".") if str(error) else type(error).__name__
        raise RequestError(f"{path} cannot be read: {cause}.") from error


class NewerFormatError(RequestError):
    pass


def check_version(path: Path, header: Mapping[str, Any]) -> None:
    if header["format_version"] > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format version {header['format_version']}, newer than the "
            f"{FORMAT_VERSION} that this xyjax reads: upgrade xyjax."
        )


def write_archive(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """An npz of `arrays`, with a JSON `header`."""
    text = json.dumps({"format_version": FORMAT_VERSION, **header})
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(text.encode(), np.uint8), allow_pickle=False, **arrays)


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        header = json.loads(archive["header"].tobytes())
        check_version(path, header)
        return header, {name: archive[name] for name in archive.files if name != "header"}
