"""The tracer's common refusals: a problem, and what to write instead."""

_IMPORT = "With `import refcomp.numpy as np`, np.zeros, np.array and the like make traced arrays."
_STATE = "If the array must keep the change, pass it in as an argument and write to that."

NO_TRUTH = (
    "an `if`, `while`, `and`, `or`, `max` or `min` needs a traced value's data, "
    "which is not known until the program runs",
    "Compute both sides and choose with np.where(condition, a, b), or use &, |, np.maximum and "
    "np.minimum. "
    "To run only one side, use rc.cond, and for a `while`, rc.while_loop.",
)
NO_ARRAY = (
    "a plain NumPy array cannot be indexed by, filled with or made from a traced value",
    f"{_IMPORT} Or write rc.asarray(W)[ids] for W[ids], rc.asarray(x) for np.asarray(x), W @ x for "
    f"W.dot(x), and rc.asarray(np.zeros(shape)) for a new array to assign into. {_STATE}",
)
NO_NUMBER = (
    "a traced value has no data to turn into a Python number",
    "Keep it as an array, with np.sqrt for math.sqrt and .astype for int() or float(). "
    f"To index a plain array or assign into one, write rc.asarray(W)[ids]. {_IMPORT}",
)
NO_DESTINATION = (
    "cannot write a traced value into a plain NumPy array",
    f"{_IMPORT} Or write a = a + x instead of a += x. {_STATE}",
)
COMPOSE = "Write it with the functions that the tracing page lists, or call it outside the trace."
