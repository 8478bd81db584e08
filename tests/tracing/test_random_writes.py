"""Random programs of views, writes and reads give NumPy's results, and leave NumPy's arguments."""

import math
import random

import numpy as np

import refcomp as rc
from tests.support import assert_same

SHAPES = [(12,), (4, 6), (6, 6), (2, 3, 4), (4, 1, 3), (3, 4, 4), ()]
IN_DOUBT = "it is not certain whether"


class Program:
    """Lines are drawn one at a time, and run on NumPy's arrays to learn the shapes."""

    def __init__(self, seed):
        self.rng, self.lines = random.Random(seed), []
        self.shapes = self.rng.choices(SHAPES, k=2)
        self.orders = self.rng.choices("CCFFG", k=2)
        self.arrays = ["a", "b"]
        self.scope = dict(zip(["a", "b", "n"], self.arguments(), strict=True), np=np)
        for _ in range(self.rng.randint(3, 14)):
            name = self.rng.choice(self.arrays[-3:] + self.arrays)
            self.rng.choice([self.add_view, self.add_view, self.add_write])(name, self.scope[name])

    def arguments(self):
        """Two arrays, row-major, column-major or with gaps, and `n`, for traced indices."""
        arrays = []
        for start, shape, order in zip((1, 100), self.shapes, self.orders, strict=True):
            x = np.arange(start, start + math.prod(shape)).reshape(shape)
            if order == "G":
                arrays.append(np.stack([x, x], -1)[..., 0])
            else:
                arrays.append(np.array(x, order=order))
        return [*arrays, np.array([*range(100), *range(-100, 0)])]

    def run(self, line):
        exec(line, self.scope)
        self.lines.append(line)

    def entry(self, extent, fancy):
        rng = self.rng
        kind = rng.choice(["int", "slice", "slice", "all", "traced", "run"] + ["array"] * 3 * fancy)
        if not extent or kind == "all":
            return ":"
        at = rng.randrange(-extent, extent)
        if kind == "slice":
            bounds = [rng.choice(["", rng.randint(-extent, extent)]) for _ in range(2)]
            return f"{bounds[0]}:{bounds[1]}:{rng.choice([1, 1, 2, -1, -2, 3])}"
        if kind == "run":
            length, step = rng.randint(0, extent), rng.choice([1, 2, -1])
            at = rng.randint(0, extent - length)
            if step < 0:
                return f"n[{at}] + {length}:n[{at}]:-1" if at + length < extent else "::-1"
            at -= extent if at + length < extent and rng.random() < 0.3 else 0
            return f"n[{at}]:n[{at}] + {length}:{step}"
        if kind == "array":
            picked = rng.choices(range(-extent, extent), k=3)
            return rng.choice([f"{picked}", f"n[{picked}]", f"n[{picked[:2]}][:, None]"])
        return f"{at}" if kind == "int" else f"n[{at}]"

    def key(self, x, fancy=False):
        entries = [self.entry(extent, fancy) for extent in x.shape]
        cut = self.rng.randint(0, x.ndim)
        entries[cut : cut + self.rng.randint(0, 1)] = ["..."]
        if self.rng.random() < 0.2:
            entries.insert(self.rng.randint(0, len(entries)), "None")
        return ", ".join(entries)

    def new_shape(self, size):
        shape = []
        for _ in range(self.rng.randint(0, 2) if size else 0):
            shape.append(self.rng.choice([n for n in range(1, size + 1) if size % n == 0]))
            size //= shape[-1]
        return (*shape, size)

    def add_view(self, name, x):
        rng = self.rng
        choices = [f"{name}[{self.key(x)}]"] * 4 + [f"{name}.reshape({self.new_shape(x.size)})"] * 4
        choices += [f"{name}.ravel()", f"{name}.T", f"{name}[{self.key(x, fancy=True)}]"]
        choices += [f"{name}.copy()", f"np.copy({name})", f"{name}.astype(int)"]
        choices += [f"np.broadcast_to({name}, {(2, *x.shape)})"]
        if x.ndim:
            other = rng.choice([k for k in self.arrays if self.scope[k].shape == x.shape])
            choices += [f"{name}.transpose({rng.sample(range(x.ndim), x.ndim)})"] * 2
            choices += [f"np.flip({name}, 0)", f"{name} + {other}", f"np.squeeze({name})"]
            choices += [f"np.array_split({name}, 2, -1)[1]", f"{name}.cumsum(0)"]
            choices += [f"np.concatenate([{name}, {other}])[::2]", f"np.zeros_like({name})"]
        if x.ndim > 1:
            choices += [f"{name}.diagonal({rng.randint(-1, 1)})", f"{name}.sum(0)"]
            choices += [f"np.einsum('...ii->...i', {name})"] * 3 * (x.shape[-1] == x.shape[-2])
        self.arrays.append(f"v{len(self.arrays)}")
        self.run(f"{self.arrays[-1]} = {rng.choice(choices)}")

    def add_write(self, name, x):
        if not x.flags.writeable:
            return
        rng, key = self.rng, self.key(x, fancy=self.rng.random() < 0.4)
        shape, other = eval(f"{name}[{key}].shape", self.scope), rng.choice(self.arrays)
        new = f"np.arange({math.prod(shape)}).reshape({shape}) + {other}.sum() % 1000"
        choices = [f"{name}[{key}] = {new}", f"{name}[{key}] += {new}"] * 3
        choices += [f"{name}[{key}] = {rng.randint(0, 9)}", f"{name} += 7", f"{name}[...] = 5"]
        if x.ndim:
            choices += [f"{name} -= {name}[::-1]", f"{name}[1:] += {name}[:-1]"]
            choices += [f"{name}[{name} % 3 == 0] *= 2", f"{name}.flat[::5] = 3"]
            choices += [f"np.negative({name}, out={name}, where={name} % 2 == 0)"]
        if x.ndim and x.size:
            ids = rng.choices(range(-len(x), len(x)), k=4)
            choices += [f"np.add.at({name}, n[{ids}], 3)", f"np.maximum.at({name}, {ids}, 50)"]
        self.run(rng.choice(choices))

    def __call__(self, a, b, n):
        exec("\n".join(self.lines), scope := {"np": np, "a": a, "b": b, "n": n})
        return [scope[name] + 0 for name in self.arrays]


def interpreted(fn, *arguments):
    """Like `rc.jit`, but quick to start."""
    graph = rc.trace(fn, *arguments)
    results = dict(zip(graph.output_names, rc.interpret(graph, *arguments), strict=True))
    for value, argument in zip(graph.inputs, arguments, strict=True):
        if f"{value.name}_after" in results:
            argument[...] = results.pop(f"{value.name}_after")
    return list(results.values())


def agrees(seed, run):
    """False if the program is refused, which it may be only for a reshape that is in doubt."""
    program = Program(seed)
    arguments, expected_arguments = program.arguments(), program.arguments()
    expected = program(*expected_arguments)
    try:
        found = run(program, *arguments)
        for pair in zip([*found, *arguments], [*expected, *expected_arguments], strict=True):
            assert_same(*pair)
    except Exception as error:
        if isinstance(error, rc.TraceError) and IN_DOUBT in str(error):
            return False
        error.add_note("\n".join([f"{seed} {program.shapes} {program.orders}", *program.lines]))
        raise
    return True


def test_the_interpreter():
    assert sum(agrees(seed, interpreted) for seed in range(300)) > 260


def test_the_jit():
    assert sum(agrees(seed, lambda fn, *args: rc.jit(fn)(*args)) for seed in range(300, 304)) >= 3
