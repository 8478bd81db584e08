"""Surviving `fork`, which copies a process's memory but only one of its threads.

- GNU OpenMP still counts on its lost threads, whichever library started them. A child that launches
  hangs, or numba kills it. So a child that inherits OpenMP never launches.
- A lock that a lost thread held stays held, around half-changed data. So a fork waits for other
  threads to finish the function that they are compiling.

`import refcomp` imports this module, long before numba, so that it sees every fork.
"""

from __future__ import annotations

import functools
import importlib
import logging  # noqa: F401  (its hook must be older than ours: see the end of this file)
import os
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC, among the flags in /proc/self/stat
BACK_END = "refcomp.codegen.host", "refcomp.codegen.workers", "refcomp.runtime.lengths"


def _about_this_process(name: str) -> bytes:
    try:
        return Path("/proc/self", name).read_bytes()
    except OSError:  # not Linux
        return b""


def _is_forked() -> bool:
    fields = _about_this_process("stat").rpartition(b")")[2].split()
    return bool(fields) and bool(int(fields[6]) & FORKED_WITHOUT_EXEC)


def _has_openmp() -> bool:
    return "numba.np.ufunc.omppool" in sys.modules or b"/libgomp" in _about_this_process("maps")


# A child that imports refcomp after the fork cannot tell who loaded OpenMP, and assumes its parent.
inherited_openmp = _is_forked() and _has_openmp()

_forking = threading.local()


def _wait_for_compiles() -> None:
    _forking.held = held = ExitStack()
    _forking.alone = threading.active_count() == 1
    if _forking.alone:
        return
    if BACK_END[0] in sys.modules:  # a first compile may be amid its imports, which hold locks
        for name in BACK_END:
            importlib.import_module(name)
    if "numba" in sys.modules:
        import numba
        from llvmlite.binding import ffi

        held.enter_context(numba.core.compiler_lock.global_compiler_lock)
        held.enter_context(ffi.lib._lock)  # some calls to LLVM are made outside any compile


def _resume_parent() -> None:
    _forking.held.close()


def _resume_child() -> None:
    global inherited_openmp
    inherited_openmp = _has_openmp()
    _forking.held.close()
    if not _forking.alone:
        _unlock_first_import()
        if sys.version_info < (3, 12):
            _unlock_cached_properties()


def _unlock_first_import() -> None:
    """A module is locked while it is searched for, before `sys.modules` gives any sign of it."""
    for name in ("refcomp.codegen", BACK_END[0]):
        vars(importlib)["_bootstrap"]._module_locks.pop(name, None)


def _unlock_cached_properties() -> None:
    """In Python 3.11 each has one lock for all instances, held while it computes a value."""
    modules = [module for name, module in sys.modules.items() if name.startswith("refcomp.")]
    classes = {x for module in modules for x in vars(module).values() if isinstance(x, type)}
    for member in (member for cls in classes for member in vars(cls).values()):
        if isinstance(member, functools.cached_property):
            vars(member)["lock"] = threading.RLock()


# The newest `before` hook runs first. That of `logging` takes a lock which numba needs, so if it
# ran before ours, the compile that we wait for could never end.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_compiles, after_in_parent=_resume_parent, after_in_child=_resume_child
    )
