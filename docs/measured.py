"""The measured figures that update.py writes into the pages, from the JSON records beside it."""

import json
import statistics
from pathlib import Path

from refcomp.bench.breadth_tables import everyday_table, models_table
from refcomp.bench.lengths import RUNTIMES, megabytes
from refcomp.bench.suite import geometric_mean, roofline_share
from refcomp.bench.zoo import table as zoo
from refcomp.bench.zoo.catalogue import TIMED
from refcomp.generation.decoder import CHUNK
from refcomp.profiler.peaks import Peaks
from refcomp.report.bench_chart import PEER_NAMES, bench_chart, label
from refcomp.report.roofline_chart import Mark, roofline_chart
from refcomp.report.tuning_chart import tuning_chart

RECORD = json.loads(Path(__file__).with_name("benchmarks.json").read_text("utf-8"))
MACHINE = RECORD["machine"]
WHERE = f"{MACHINE['cpu']}, {MACHINE['threads']} threads"


def table(headings, rows):
    lines = [headings, [":--", *["--:"] * (len(headings) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def ms(seconds):
    return "–" if seconds is None else f"{seconds * 1e3:.2f}"


def machine():
    versions = ", ".join(f"{p} {MACHINE[p]}" for p in ("numba", "numpy", "onnxruntime", "torch"))
    return (
        f"{WHERE}, {MACHINE['lanes']} lanes; Python {MACHINE['python']}, {versions}. Its measured "
        f"peaks are {MACHINE['gflops']:.0f} GFLOP/s and {MACHINE['gbytes_per_second']:.0f} GB/s."
    )


def chart():
    caption = f"{WHERE}. Median and quartiles of {RECORD['rounds']} rounds."
    return bench_chart(RECORD["standard"], caption)


def times(section):
    rows = [
        [
            label(row),
            f"**{row['ratio']:.2f}**",
            "{:.2f}–{:.2f}".format(*row["spread"]),
            *(ms(row["seconds"].get(name)) for name in ("refcomp", *PEER_NAMES)),
            f"{roofline_share(row, MACHINE):.0%}",
        ]
        for row in RECORD[section]
    ]
    runtimes = [f"{name}, ms" for name in ("refcomp", *PEER_NAMES.values())]
    headings = ["workload", "ratio", "spread", *runtimes, "roofline"]
    mean = geometric_mean(RECORD[section])
    return f"{table(headings, rows)}\n\nThe geometric mean of the ratios is **{mean:.2f}**."


def _with_verdict(section, tabulate, packages):
    machine = RECORD[section]["machine"]
    headings, cells, verdict = tabulate(RECORD[section]["rows"])
    versions = "".join(f", {name} {machine[name]}" for name in packages if name in machine)
    where = f"Measured on {machine['cpu']}, {machine['threads']} threads{versions}."
    return f"{table(headings, cells)}\n\n{verdict}\n{where}"


def everyday():
    return _with_verdict("everyday", everyday_table, ["numpy", "jax"])


def real_models():
    return _with_verdict("models", models_table, ["onnxruntime", "openvino"])


def costs():
    rows = [
        [
            label(row),
            *(f"{row[f'{part}_seconds']:.2f}" for part in ("cold", "cached", "import")),
            *(f"{row['peak_bytes'][name] / 1e6:.0f}" for name in ("refcomp", "onnxruntime")),
            f"{row['arena_over_live']:.2f}" if row["arena_over_live"] else "–",
        ]
        for row in RECORD["standard"]
    ]
    headings = ["workload", "cold, s", "cached, s", "imports, s", "refcomp, MB", "ONNX Runtime, MB"]
    own = f"numba's own share of a process is {RECORD['numba_bytes'] / 1e6:.0f} MB."
    return f"{table([*headings, 'arena ÷ live'], rows)}\n\n{own}"


def conditions():
    scaling = {name: f"{ratio:.1f}×" for name, ratio in RECORD["scaling"].items()}
    rows = [[name, scaling.get(name, "–"), f"{n:.2f}×"] for name, n in RECORD["neighbour"].items()]
    return table(["time taken", "with ten times the work", "with one core kept busy"], rows)


def programs():
    machine, rows = RECORD["programs"]["machine"], RECORD["programs"]["rows"]
    cells = [
        [
            row["program"],
            f"**{row['seconds'] / row['numpy_seconds']:.2f}**",
            *(f"{row[key] * 1e6:,.1f}" for key in ("seconds", "numpy_seconds")),
            f"{row['cold_seconds']:.1f}",
        ]
        for row in rows
    ]
    headings = ["program", "ratio", "refcomp, µs", "NumPy, µs", "cold, s"]
    return (
        f"{table(headings, cells)}\n\nMeasured on {machine['cpu']}, {machine['threads']} threads."
    )


def generation():
    found = RECORD["generation"]
    tokens, perplexity, machine = found["tokens"], found["perplexity"], found["machine"]
    scores = perplexity["by_weights"]
    rows = [
        [
            name,
            f"**{tokens['ratios'][name]:.2f}**",
            ms(tokens["seconds"][name]),
            f"{tokens['past'] / tokens['prompt_seconds'][name]:,.0f}",
            f"{scores[name]:.2f} ({scores[name] / scores['float32'] - 1:+.1%})",
            *(f"{start[f'{state}_seconds']:.1f}" for state in ("cold", "cached")),
            f"{start['peak_bytes'] / 1e6:,.0f}",
        ]
        for name, start in found["start"].items()
    ]
    headings = ["weights", "ratio", "ms a token", "prompt tokens/s", "perplexity"]
    return (
        f"{table([*headings, 'cold, s', 'cached, s', 'peak MB'], rows)}\n\n"
        f"ONNX Runtime {machine['onnxruntime']} takes {ms(tokens['seconds']['onnxruntime'])} ms. "
        f"The perplexity is over {perplexity['tokens']:,} tokens. "
        f"Measured on {machine['cpu']}, {machine['threads']} threads."
    )


def generation_roofline():
    """Each weight takes a multiply and an add for each token, and is read once in each call."""
    found = RECORD["generation"]
    machine, tokens = found["machine"], found["tokens"]
    seconds = {**tokens["seconds"], "prompt": tokens["prompt_seconds"]["float32"] / tokens["past"]}
    gflops = {name: 2 * found["weights"] / taken / 1e9 for name, taken in seconds.items()}
    sizes = {"float32": 4, "bfloat16": 2, "int8": 1}
    marks = [Mark(name, 2 / size, gflops.get(name)) for name, size in sizes.items()]
    marks.append(Mark("a prompt", 2 * CHUNK / 4, gflops.get("prompt")))
    peaks = Peaks(machine["gflops"], machine["gbytes_per_second"], machine["threads"])
    return roofline_chart("One call of the model, on the roofline", peaks, marks, machine["cpu"])


def lengths():
    record, calls = RECORD["lengths"], []
    for job, title in (("sentences", "MiniLM, sentences"), ("decoding", "distilgpt2, steps")):
        for row in record[job]:
            ours, theirs = (row["seconds"][name] for name in RUNTIMES)
            memory = [megabytes(row, name) for name in RUNTIMES]
            which = "{} {} to {}".format(title, *row["calls"])
            calls.append([which, f"**{ours / theirs:.2f}**", ms(ours), ms(theirs), *memory])
    runtimes = [f"{name}, {unit}" for unit in ("ms", "MB") for name in ("refcomp", "ONNX Runtime")]
    ratios = [
        [row["program"], *(f"{x['seconds'] / x['static_seconds']:.2f}" for x in row["lengths"])]
        for row in record["static"]
    ]
    sizes = [x["length"] for x in record["static"][0]["lengths"]]
    return (
        f"{table(['calls', 'ratio', *runtimes], calls)}\n\n"
        f"{table(['dynamic ÷ static, at length', *sizes], ratios)}\n\n"
        "Measured on {cpu}, {threads} threads.".format(**record["machine"])
    )


def training():
    machine, rows = RECORD["training"]["machine"], RECORD["training"]["rows"]
    peers = {"torch": "eager PyTorch", "torch.compile": "`torch.compile`", "jax": "`jax.jit`"}
    cells = [
        [
            row["model"],
            ms(row["seconds"]["refcomp"]),
            *(f"**{row['ratios'][peer]:.2f}** ({ms(row['seconds'][peer])} ms)" for peer in peers),
            " / ".join(f"{row['first_step_seconds'][name]:.0f}" for name in ("refcomp", *peers)),
        ]
        for row in rows
    ]
    headings = ["step", "refcomp, ms", *(f"ratio to {name}" for name in peers.values())]
    return (
        f"{table([*headings, 'first step of each, s'], cells)}\n\nMeasured on {machine['cpu']}, "
        f"{machine['threads']} threads, with torch {machine['torch']} and jax {machine['jax']}."
    )


def tuned():
    rows = [
        [
            TIMED[row["model"]].title,
            f"**{row['ratio']:.2f}**",
            "{:.2f}–{:.2f}".format(*row["spread"]),
            len(row["trials"]),
            row["tuned_kernels"],
        ]
        for row in RECORD["tuning"]["rows"]
    ]
    headings = ["model", "tuned ÷ default", "spread", "trials", "kernels changed"]
    return f"{table(headings, rows)}\n\n{_where('tuning')}"


def tuning_plot():
    row = min(RECORD["tuning"]["rows"], key=lambda row: row["ratio"])
    return tuning_chart(row["default_seconds"], row["trials"], TIMED[row["model"]].title)


def waiting():
    rows, cells = RECORD["waiting"]["rows"], []
    ratios = {
        x: [row[x]["refcomp"] / row[x]["release"] for row in rows] for x in ("cold", "cached")
    }
    for n, row in enumerate(rows):
        cells.append([TIMED[row["model"]].title])
        for state, each in ratios.items():
            cells[-1] += [f"{row[state]['refcomp']:.1f}", f"{each[n]:.2f}"]
    cold, cached = map(statistics.geometric_mean, ratios.values())
    headings = ["model", "cold, s", "over the release's", "cached, s", "over the release's"]
    return (
        f"{table(headings, cells)}\n\nThe geometric means of the ratios are **{cold:.2f}** cold "
        f"and **{cached:.2f}** cached. {_where('waiting')}"
    )


def _where(section):
    return "Measured on {cpu}, {threads} threads.".format(**RECORD[section]["machine"])


def tiny():
    ours, theirs = (RECORD["tiny"]["seconds"][name] * 1e6 for name in ("refcomp", "onnxruntime"))
    return f"{ours:.1f} µs, against {theirs:.1f} µs for ONNX Runtime"


def nodes():
    return "{seconds:.1f} s, which is {ratio:.1f}× the time for 2,000".format(**RECORD["nodes"])


def profiling():
    row = RECORD["profiling"]
    return (
        f"A profiled call of ResNet-18 takes {row['overhead_ratio']:.3f}× the time of a plain one, "
        f"and its ops' times add up to {row['op_time_ratio']:.1%} of it."
    )


def gain(technique):
    row = RECORD["techniques"][technique]
    workload, sizes = row["workload"].split()
    return f"**{row['gain']:.2f}×** on {label({'workload': workload, 'sizes': sizes.split('x')})}"


def narrow_weights():
    rows, machine = RECORD["weights"]["rows"], RECORD["weights"]["machine"]
    cells = [
        [
            x["weights"],
            ms(x["seconds"]),
            f"{x['seconds'] / rows[0]['seconds']:.2f}×",
            f"{x['error']:.1e}",
        ]
        for x in rows
    ]
    found = table(["Weights", "ms", "Over float32", "Relative error"], cells)
    return f"{found}\n\n{machine['cpu']}, {machine['threads']} threads."


def walkthrough():
    whole, odd = ([r for r in RECORD["walkthrough"] if r["size"] == n] for n in (512, 509))
    rows = [
        [
            a["step"],
            f"{whole[0]['seconds'] / a['seconds']:.1f}×",
            ms(a["seconds"]),
            f"{a['cycles'] / 1e6:,.1f}",
            f"{a['gflops']:.1f}",
            f"{b['gflops']:.1f}",
        ]
        for a, b in zip(whole, odd, strict=True)
    ]
    headings = ["step", "speed-up", "ms", "counted cycles, millions", "GFLOP/s", "GFLOP/s at 509³"]
    return f"{table(headings, rows)}\n\nMeasured on {WHERE}; see [the method](benchmarks.md)."


def layouts():
    examples = RECORD["layouts"]
    rows = [
        [each[0]["policy"], *(f"{ms(row['seconds'])} ({row['speedup']:.2f}×)" for row in each)]
        for each in zip(*examples.values(), strict=True)
    ]
    return table(["ms, and speed-up over none", *(f"`{name}`" for name in examples)], rows)


def streams():
    rows = [
        [
            r["scheduler"],
            f"{r['speedup']:.2f}×",
            ms(r["predicted"]),
            ms(r["seconds"]),
            f"{r['peak_bytes']:,}",
        ]
        for r in RECORD["streams"]
    ]
    return table(["scheduler", "speed-up", "predicted, ms", "measured, ms", "arena, bytes"], rows)


def compile_times():
    rows = {row["workload"]: row for row in RECORD["standard"]}
    minilm, resnet = rows.pop("minilm"), rows.pop("resnet18")
    small = [row["cold_seconds"] for row in rows.values()]
    cached = max(row["cached_seconds"] for row in RECORD["standard"])
    return (
        f"{min(small):.1f} to {max(small):.1f} s for the six small workloads, "
        f"{minilm['cold_seconds']:.1f} s for MiniLM and {resnet['cold_seconds']:.1f} s for "
        f"ResNet-18. Later processes find the kernels on disk, and take at most {cached:.1f} s"
    )


def models():
    return zoo.markdown(zoo.read(Path(__file__).with_name("models.json")))


GENERATORS = {
    function.__name__: function
    for function in (
        machine, chart, times, costs, compile_times, conditions, tiny, nodes, profiling, gain,
        walkthrough, layouts, streams, programs, models,
        generation, generation_roofline, lengths, training,
        everyday, real_models, narrow_weights, tuned, tuning_plot, waiting,
    )
}  # fmt: skip
