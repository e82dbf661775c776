"""Takes files, the network, new processes and privileges away from this process, for good. Linux only."""

import ctypes
import errno
import os
import signal
import site
import sys
import sysconfig
from pathlib import Path

MEMORY_BYTES = 1 << 30
_SYSTEM_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")
_HARMLESS_CALLS = """
    read write readv writev pread64 lseek close fstat newfstatat stat lstat statx getdents64 readlink
    readlinkat access faccessat faccessat2 getcwd mmap munmap mremap mprotect madvise brk futex rt_sigaction
    rt_sigprocmask rt_sigreturn sigaltstack setitimer clock_gettime clock_getres clock_nanosleep gettimeofday
    getrandom getpid gettid getuid geteuid getgid getegid uname sysinfo sched_getaffinity sched_yield
    restart_syscall exit exit_group
"""
_PR_SET_PDEATHSIG, _CAPABILITY_VERSION_3 = 1, 0x20080522


def confine() -> list[str]:
    """Apply each layer that this machine has, while there is one thread. Return why any is missing."""
    if sys.platform != "linux":
        return ["it needs Linux"]
    missing = []
    # seccomp's library is found by running a program, which the layers forbid, so that comes first.
    for layer in (_load_seccomp, _drop_privileges, _hide_files, _limit_resources, _filter_calls):
        try:
            layer()
        except Exception as error:  # noqa: BLE001  The libraries share no base class.
            missing.append(f"{type(error).__name__}: {error}")
    return list(dict.fromkeys(missing))


def set_alarm(seconds: float) -> None:
    """Send this process SIGALRM after so long, or never for 0. Windows has no such signal."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, seconds)


def _load_seccomp() -> None:
    import pyseccomp  # type: ignore[import-untyped]  # noqa: F401


def _drop_privileges() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    header, no_capabilities = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if libc.capset(header, no_capabilities) or libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "privileges cannot be dropped")


def _hide_files() -> None:
    from py_landlock import Landlock

    # Not all of sys.path: an editable install puts a checkout there, and a checkout may hold secrets.
    python = sysconfig.get_path("stdlib"), f"{sys.base_prefix}/lib", *site.getsitepackages()
    packages = [path for path in sys.path if Path(path).name == "site-packages"]
    folders = [path for path in (*python, *packages, *_SYSTEM_LIBRARIES) if Path(path).is_dir()]
    Landlock(strict=False).allow_read(*folders).apply()


def _limit_resources() -> None:
    import resource

    limits = {"AS": MEMORY_BYTES, "FSIZE": 0, "CORE": 0, "NOFILE": 64, "NPROC": 0}
    for name, limit in limits.items():
        resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))


def _filter_calls() -> None:
    import fcntl

    import pyseccomp as seccomp

    calls = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    for name in _HARMLESS_CALLS.split():
        calls.add_rule(seccomp.ALLOW, name)
    changing = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
    calls.add_rule(seccomp.ALLOW, "openat", seccomp.Arg(2, seccomp.MASKED_EQ, changing, os.O_RDONLY))
    for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL):
        calls.add_rule(seccomp.ALLOW, "fcntl", seccomp.Arg(1, seccomp.EQ, command))
    calls.load()
