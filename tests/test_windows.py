"""Windows is simulated by removing the names that its standard library lacks."""

import importlib
import multiprocessing
import pkgutil
import sys

import cutline

UNIX_MODULES = ["fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "syslog", "termios", "tty"]
UNIX_NAMES = {
    "mmap": "MAP_ANONYMOUS MAP_PRIVATE MAP_SHARED PROT_READ PROT_WRITE",
    "multiprocessing.reduction": "DupFd recvfds sendfds",
    "os": "O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK chown fork geteuid getloadavg getpgid getuid killpg "
    "memfd_create mkfifo nice pread pwrite register_at_fork sched_getaffinity setsid statvfs sysconf uname",
    "signal": "SIGALRM SIGCHLD SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR1 SIGUSR2 alarm pthread_sigmask setitimer",
    "socket": "AF_UNIX SO_REUSEPORT",
}


def import_library():
    for module in pkgutil.walk_packages(cutline.__path__, "cutline."):
        importlib.import_module(module.name)


def reimport_library_without_unix_names():
    import_library()  # Dependencies load unchanged: they have their own Windows builds.
    for name in [name for name in sys.modules if name.partition(".")[0] == "cutline"]:
        del sys.modules[name]
    for module_name, names in UNIX_NAMES.items():
        for name in names.split():
            vars(importlib.import_module(module_name)).pop(name, None)
    sys.modules.update(dict.fromkeys(UNIX_MODULES))
    sys.platform = "win32"
    import_library()


def test_every_module_imports_without_unix_names():
    process = multiprocessing.get_context("fork").Process(target=reimport_library_without_unix_names)
    process.start()
    process.join()
    assert process.exitcode == 0
