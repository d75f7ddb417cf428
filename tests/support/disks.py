"""A disk that fills up."""

import contextlib
import resource
import shutil
import signal
import subprocess


@contextlib.contextmanager
def small_disk(folder, least_limit=0):
    """Yields a context in which only so many more bytes fit: on a tmpfs, or else under a file size limit."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        yield lambda size: file_size_limit(max(least_limit, size // 32))
        return

    @contextlib.contextmanager
    def room_for(size):
        (folder / "ballast").write_bytes(bytes(shutil.disk_usage(folder).free - size))
        yield
        (folder / "ballast").unlink()

    try:
        yield room_for
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def file_size_limit(size):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
