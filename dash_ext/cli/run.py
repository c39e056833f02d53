"""Running a script as `python` would, with recording on."""

import argparse
import atexit
import builtins
import contextlib
import importlib.util
import os
import pkgutil
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType, TracebackType
from typing import Any

from dash_ext.capture import addresses, settings
from dash_ext.capture.sessions.destinations import StartRequest
from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.capture.sessions.recorder import Recorder
from dash_ext.cli.relaunch import record_relaunches
from dash_ext.integrations._hooks import switch
from dash_ext.store.files import launched, layout


def declare(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s [-h] [--name NAME] [--root DIR] [--silence RULE] [--notify URL] "
        "(SCRIPT | -m MODULE) [ARGUMENT ...]"
    )
    parser.add_argument(
        "--name", help="record one session of this name; otherwise each fresh model begins one"
    )
    parser.add_argument("--root", metavar="DIR", help="the folder that holds the sessions")
    parser.add_argument(
        "--silence",
        metavar="RULE",
        action="append",
        default=[],
        help="turn off a rule whose finding is meant; may be given several times",
    )
    parser.add_argument(
        "--notify",
        metavar="URL",
        action="append",
        help="an Apprise URL to tell of serious findings and the end; may be given several times",
    )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "words",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT",
        help="what to run; everything after it is passed on",
    )


def execute(options: argparse.Namespace) -> int:
    """The script's exception is passed on, so that the interpreter ends in its usual way."""
    words = options.words[1:] if options.words[:1] == ["--"] else options.words
    if not words:
        options.parser.error("give a script, or -m and a module")
    try:
        settings.configure(silence=options.silence, notify=options.notify)
    except ValueError as error:
        options.parser.error(f"--{error}")
    if options.notify:
        # For the ranks that the script starts.
        os.environ[addresses.VARIABLE] = " ".join(options.notify)
    if options.root is not None:
        # For the sessions that the script, or a process that it starts, begins by itself.
        os.environ[layout.ROOT_VARIABLE] = str(layout.resolve_root(options.root))

    ending: BaseException | None = None
    try:
        sys.argv[:] = words
        load = _load_module if options.is_module else _load_script
        main, code = load(words[0], options.parser)
        # Pickle and multiprocessing look the script up here, and so does the session's origin.
        sys.modules["__main__"] = main
        session = _record(options.name, options.root)
        record_relaunches()
        # At exit, so that the script's threads and exit handlers are part of the session.
        atexit.register(lambda: _finish(session, ending))
        exec(code, vars(main))
    except BaseException as error:
        ending = error
        if not isinstance(error, SystemExit):
            _hide_our_frames(error.__traceback__)
        raise
    return 0


def _load_script(path: str, parser: argparse.ArgumentParser) -> tuple[ModuleType, CodeType]:
    absolute = os.path.abspath(path)
    if (archive := pkgutil.get_importer(absolute)) is not None:
        # A folder or a zip file.
        _search_first(absolute, always=True)
        if (spec := archive.find_spec("__main__")) is None:
            parser.error(f"there is no __main__.py in {path}")
        return _load_spec(spec, parser)
    _search_first(os.path.dirname(os.path.realpath(path)))
    loader = SourceFileLoader("__main__", absolute)
    if os.path.basename(path) == "torchrun":
        parser.error("torchrun comes first: torchrun [OPTION ...] -m dash_ext run SCRIPT")
    try:
        source = loader.get_data(absolute)
    except OSError as error:
        parser.error(f"cannot open {path}: {error.strerror}")
    main = _new_main(__file__=absolute, __loader__=loader, __cached__=None)
    return main, compile(source, absolute, "exec", dont_inherit=True)


def _load_module(name: str, parser: argparse.ArgumentParser) -> tuple[ModuleType, CodeType]:
    _search_first(os.getcwd())
    spec = _find_module(name, parser)
    if spec.submodule_search_locations is not None:
        spec = _find_module(f"{name}.__main__", parser)
    sys.argv[0] = spec.origin or name
    return _load_spec(spec, parser)


def _find_module(name: str, parser: argparse.ArgumentParser) -> ModuleSpec:
    try:
        spec = None if name.startswith(".") else importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        # Any other name is one that the module's package tried to import.
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        spec = None
    if spec is None:
        parser.exit(1, f"{parser.prog}: No module named {name}\n")
    return spec


def _load_spec(spec: ModuleSpec, parser: argparse.ArgumentParser) -> tuple[ModuleType, CodeType]:
    code = getattr(spec.loader, "get_code", lambda name: None)(spec.name)
    if code is None:
        parser.exit(1, f"{parser.prog}: {spec.name} has no Python code to run\n")
    main = _new_main(
        __file__=spec.origin,
        __loader__=spec.loader,
        __cached__=spec.cached,
        __package__=spec.parent,
        __spec__=spec,
    )
    return main, code


def _new_main(**attributes: Any) -> ModuleType:
    main = ModuleType("__main__")
    vars(main).update(attributes, __builtins__=builtins)
    return main


def _search_first(folder: str, *, always: bool = False) -> None:
    """Put `folder` where the interpreter has put that of the `dash-ext` command."""
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = folder
    elif always:
        sys.path.insert(0, folder)


def _record(name: str | None, root: str | None) -> Recorder:
    session = lifecycle.record_everything(root)
    switch.record_libraries()
    if name is not None:
        folder = layout.resolve_root(root) if root else None
        session = lifecycle.start(StartRequest(name, folder, implicit=False))
    # Without a name there may be several sessions, and the first may give way to the script's own.
    place = session.path.parent if name is None else session.path
    if not session.destination.rank:
        print(f"dash_ext is recording to {place}", file=sys.stderr)
    return session


def _finish(session: Recorder, error: BaseException | None) -> None:
    # It was asked for, so it is kept even if nothing trained, unless the script launched a job.
    session = session.after_moves()
    if launched.shown(session.path) == session.path:
        lifecycle.keep(session)
    lifecycle.finish(error)
    if type(error) is KeyboardInterrupt:
        # CPython ends by SIGINT, which stops a shell's loop, only if the last source text that it
        # ran raised this. Closing a session imports modules that run some.
        with contextlib.suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")


def _hide_our_frames(traceback: TracebackType | None) -> None:
    """Have the interpreter report the exception from the script's first frame on."""
    while traceback is not None and _is_launcher(traceback.tb_frame.f_globals):
        traceback = traceback.tb_next
    report = sys.excepthook

    def report_from_script(kind: type[BaseException], error: BaseException, _: object) -> None:
        sys.excepthook = report
        report(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = report_from_script


def _is_launcher(namespace: dict[str, Any]) -> bool:
    return namespace is globals() or namespace.get("__name__", "").startswith("importlib.")
