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
NO_METHOD_OUT = (
    "a plain NumPy array's method cannot take a traced out=",
    "Call the function of the same name: np.sum(W, out=x) for W.sum(out=x).",
)
NO_LENGTH = (
    "A length is not known until the program runs. Write x.shape[0] for len(x), np.arange(n) or "
    "rc.scan for a loop, np.sqrt(n) for math.sqrt(n), np.minimum(n, 4) for min(n, 4), and np.where "
    "or rc.cond for an `if`. With `import refcomp.numpy as np`, np.zeros, np.arange, np.float32 "
    "and the like take a length."
)
FIX_THE_AXIS = "Give that axis a fixed size in shapes=, or do this step outside the trace."
DIFFERENT_SIZES = (
    "Dynamic sizes meet only if they are equal at every length. Give axes of one length the same "
    "Dim, and cut a longer array to fit, as in table[:n]."
)
COMPOSE = "Write it with the functions that the tracing page lists, or call it outside the trace."
