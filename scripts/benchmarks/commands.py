"""Time every feature through Python, the command line and FireWorks, on a small and a large input.

    python scripts/benchmarks/commands.py [WORD ...] [--size small] [--route command]

It runs the cases whose names have any of the words. The FireWorks route needs mongod on PATH. A new
case is one line of CAMPAIGNS or COMMANDS, in which `$name` is an input of commands_inputs.py.
Kernels are compiled on first use, so run `--size small` once before you take the times.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path
from string import Template

from commands_inputs import Inputs
from fireworks_scale import WORKERS, Server

import thermaflow

DISCOVERY = "learning: [{method: discovery, target: kappa_300K, start: 3, budget: 5, confirm: 1}]"
# Each is a campaign file's materials, its properties, and any further keys.
CAMPAIGNS = {
    "relaxation": ("$crystal", "relaxation"),
    "bulk_modulus": ("$crystal", "bulk_modulus"),
    "clamped_modulus": ("$crystal", "clamped_modulus"),
    "cohesive_energy": ("$crystal", "cohesive_energy"),
    "elasticity": ("$crystal", "elasticity"),
    "phonons": ("$superlattice", "phonons"),
    "thermal_expansion": ("$superlattice", "thermal_expansion"),
    "conductivity": ("$superlattice", "conductivity"),
    "quick": ("$superlattice", "conductivity", "settings: {conductivity: {preset: quick}}"),
    "quick, a screen": ("$rocksalts", "conductivity", "settings: {conductivity: {preset: quick}}"),
    "an alloy": ("$alloy", "conductivity"),
    "an alloy's moduli": ("$alloy", "elasticity"),
    "a series": ("$series", "conductivity"),
    "estimates": ("$rocksalts", "estimates"),
    "a discovery": ("$pool", "estimates, conductivity", DISCOVERY),
    "sizes": ("$superlattice", "conductivity", "settings: {conductivity: {grain_sizes: [0.1, 1]}}"),
    "moduli and a model": ("$cells", "bulk_modulus", "learning: [{target: bulk_modulus}]"),
}
EXPORT = "export --store $store --material copy0 --to out --format "
# Each is a command and, if there is one, the same in Python. `$store` is MongoDB for FireWorks.
COMMANDS = {
    "init": ("init",),
    "run --dry-run": ("run $campaign --dry-run", "tf.dry_run('$campaign')"),
    "compute, already stored": ("compute $copies --properties conductivity --store $store",),
    "status": ("status --store $store", "tf.status('$store')"),
    "results": ("results --csv --store $store", "tf.results_table('$store')"),
    "copy": ("copy $store copy.sqlite", "tf.copy_results('$store', 'copy.sqlite')"),
    "report": ("report --store $store", "tf.write_report('$store', 'report.html')"),
    "export results": (EXPORT + "results", "tf.export_results('$store', 'copy0', 'out')"),
    "export tdep": (EXPORT + "tdep",),
    "export phono3py": (EXPORT + "phono3py",),
    "export shengbte": (EXPORT + "shengbte",),
    "kappa": ("kappa $tdep --mesh $mesh --no-four-phonon", "solve('$tdep', $mesh, False)"),
    "kappa, four phonons": ("kappa $tdep --mesh $mesh", "solve('$tdep', $mesh, True)"),
    "kappa, fitting four orders": ("kappa $tdep --mesh $mesh --source tdep-forces --four-phonon",),
    "learn": ("learn $table --target y", "learn('$table')"),
    "suggest": ("suggest $table --target y",),
    "select": ("select $table --target y",),
    "predict melting": ("predict melting $rocksalts", "predict('melting', '$rocksalts')"),
    "predict conductivity": (
        "predict conductivity $half_heuslers",
        "predict('conductivity', '$half_heuslers')",
    ),
    "reproduce melting": ("reproduce melting",),
    "reproduce half-heusler": ("reproduce half-heusler",),
}
ROUTES = {"python": "Python", "command": "Command", "fireworks": "FireWorks, MongoDB"}
BIN = Path(sys.executable).parent
PREAMBLE = """
import thermaflow as tf
def solve(folder, mesh, four_phonon):
    from thermaflow.formats.tdep import read_force_constants
    from thermaflow.physics.phonons.conductivity import SolverSettings, solve_conductivity
    solve_conductivity(read_force_constants(folder, four_phonon), SolverSettings(mesh=mesh))
def predict(model, names):
    tf.predict(model, names.split(), out="predicted")
def learn(path):
    import pandas
    from thermaflow.learning.models import make_model
    table = pandas.read_csv(path)
    known, X = table.y.notna(), table.drop(columns="y")
    model = make_model("best").fit(X[known].values, table.y[known].values)
    model.predict_interval(X[~known].values)
"""
# Not thermaflow.run, which the command calls.
AS_A_FLOW = """
flow = tf.build_flow(tf.Campaign.from_file("campaign.yaml"))
tf.run_flow(flow, tf.open_store("store.sqlite").job_store)
"""
Program = list[str]


def python(code: str) -> Program:
    return [sys.executable, "-c", PREAMBLE + code]


def command(words: str) -> Program:
    return [str(BIN / "thermaflow"), *words.split()]


def timed(folder: Path, *stages: list[Program]) -> str:
    """Seconds on the clock, and of CPU. The programs of a stage run side by side."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started, used, log = time.perf_counter(), cpu(), folder / "benchmark.log"
    with log.open("w") as output:
        for stage in stages:
            running = [subprocess.Popen(p, cwd=folder, stdout=output, stderr=output) for p in stage]
            codes = [each.wait() for each in running]
            assert not any(codes), log.read_text()[-3000:]
    return f"{time.perf_counter() - started:.1f} ({cpu() - used:.1f})"


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    @cached_property
    def server(self) -> Server:
        return Server(self.scratch())

    def close(self) -> None:
        if "server" in vars(self):
            self.server.kill()

    def time_campaign(self, name: str, inputs: Inputs, route: str) -> str:
        materials, properties, *keys = CAMPAIGNS[name]
        materials = ", ".join(map(repr, Template(materials).substitute(inputs).split()))
        lines = [f"materials: [{materials}]", f"properties: [{properties}]", *keys]
        folder = self.scratch()
        (folder / "campaign.yaml").write_text(Template("\n".join(lines)).substitute(inputs))
        store = "store.yaml" if route == "fireworks" else "store.sqlite"
        if route == "fireworks":
            self.server.write_files(folder)
            submit = command(f"submit campaign.yaml --launchpad launchpad.yaml --store {store}")
            worker = f"{BIN}/rlaunch -l launchpad.yaml -w worker.yaml rapidfire --sleep 1".split()
            seconds = timed(folder, [submit], [worker] * WORKERS)
        else:
            run = command(f"run campaign.yaml --store {store}")
            seconds = timed(folder, [python(AS_A_FLOW) if route == "python" else run])
        done = thermaflow.results(folder / store) + thermaflow.learning_results(folder / store)
        assert {each["status"] for each in done} == {"ok"}, [each["reason"] for each in done]
        return seconds

    def time_command(self, name: str, inputs: Inputs, route: str) -> str:
        words, *code = COMMANDS[name]
        folder, given = self.scratch(), {}
        if "$" not in words and not inputs.is_large:  # it has one size
            return ""
        if route == "python":
            return timed(folder, [python(Template(code[0]).substitute(inputs))]) if code else ""
        if route == "fireworks":
            if "$store" not in words:
                return ""
            given["store"] = inputs.on_server(self.server)
        return timed(folder, [command(Template(words).substitute(inputs, **given))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--size", nargs="+", choices=["small", "large"], default=["small", "large"])
    parser.add_argument("--route", nargs="+", choices=list(ROUTES), default=list(ROUTES))
    args = parser.parse_args()
    headings = [f"{ROUTES[route]}, {size}" for size in args.size for route in args.route]
    print(f"| Case | {' | '.join(headings)} |\n|---|{'--:|' * len(headings)}", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(Path(temporary))
        sizes = [Inputs(bench.scratch(), size == "large") for size in args.size]
        try:
            for cases, measure in (CAMPAIGNS, bench.time_campaign), (COMMANDS, bench.time_command):
                for name in (name for name in cases if any(word in name for word in args.words)):
                    cells = [measure(name, each, route) for each in sizes for route in args.route]
                    print(f"| {name} | {' | '.join(cells)} |", flush=True)
        finally:
            bench.close()


if __name__ == "__main__":
    main()
