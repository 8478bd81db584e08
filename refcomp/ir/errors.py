"""Every error and warning that refcomp gives on purpose. Each says what, where, and what to do."""


class RefcompError(Exception):
    """The base of them all: the command line prints these without a traceback."""


class GraphError(RefcompError):
    """A graph breaks a rule of the IR, such as an op's shape rule."""


class FormatError(RefcompError):
    """A file or a text cannot be read."""


class InputError(RefcompError):
    """The arrays or options given to a call are not the ones that it takes."""


class TraceError(RefcompError):
    """A function does something that a graph cannot record faithfully."""


class ScheduleError(RefcompError):
    """A schedule step does not apply, or would change the answer."""


class Unsupported(RefcompError):
    """A valid model uses an operator, a dtype or an attribute that is not implemented."""


class OutOfRange(RefcompError, IndexError):
    """A run met a value that has no result, such as an index past the end of its axis."""


class TraceWarning(UserWarning):
    """Tracing may have frozen, or dropped, something that was meant to count."""


class TuningWarning(UserWarning):
    """A tuning file is stale: it was made for another machine, model or set of default rules."""
