"""The GPU against this machine's cores, against a copy's bandwidth, and against mdpax.

    python benchmarks/gpu.py queues --places 60
    python benchmarks/gpu.py garnet --states 2000000
    python benchmarks/gpu.py perishable --life 5 --peer-python PATH

It first checks that the GPU's bounds overlap the CPU's, and fails if they do not. mdpax runs under
the Python given, on the GPU if that one's JAX has CUDA.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scale
from ranks import arguments, problem

import banach
from banach.planning.bellman.protocol import Iterate
from banach.planning.bellman.select import operator_for


def quickest(turns, call):
    times = []
    for _ in range(turns + 1):  # the first compiles
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return result, min(times[1:]), times[0]


def copy_bandwidth(cuda, count):
    """Bytes read and written in a second."""
    source, target = cuda.to_device(np.ones(count)), cuda.device_array(count)

    def copy():
        target.copy_to_device(source)
        cuda.synchronize()

    return 16 * count / quickest(5, copy)[1]


def sweep(model, turns, cuda, count):
    operator, states = operator_for(model, 0.9, device="cuda"), len(model.states)
    iterate = Iterate.of(operator.vectors, np.random.default_rng(0).random(states))
    seconds = quickest(turns, lambda: operator.residual_bounds(iterate))[1]
    moved = 28 * states  # each array once: values read, and a policy and two residuals written
    if not isinstance(model, banach.ComputedMDP):
        moved += 4 * states + 12 * (model.n_pairs + model.n_outcomes)
    rate, limit = moved / seconds, copy_bandwidth(cuda, count)
    print(f"A pass: {seconds * 1e3:.2f} ms, {model.n_outcomes / seconds:.2g} outcomes/s")
    print(f"It moves {rate / 1e9:.0f} GB/s, {rate / limit:.0%} of a copy's {limit / 1e9:.0f} GB/s")


def peer(options, seconds):
    with tempfile.TemporaryDirectory() as folder:
        command = [options.peer_python, scale.__file__, "peer", "--life", str(options.life)]
        command += ["--policy", Path(folder, "policy.npy")]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    theirs = json.loads(output.splitlines()[-1])["seconds"]
    print(f"mdpax {theirs:.2f} s: {theirs / seconds:.1f} times as long")


def main():
    parser = arguments(__doc__)
    parser.add_argument("--peer-python")
    parser.add_argument("--copy", type=int, default=2**26, help="how many numbers to copy")
    options = parser.parse_args()
    model, objective = problem(options)
    tolerance = scale.TOLERANCE if options.problem == "perishable" else None

    def solve(device):
        return quickest(
            options.turns, lambda: banach.solve(model, objective, tolerance, device=device)
        )

    (there, seconds, first), (here, on_cpu, _) = solve("cuda"), solve("cpu")
    if not ((there.lower <= here.upper) & (here.lower <= there.upper)).all():
        sys.exit("The GPU's bounds contradict the CPU's.")
    print(f"{model!r}\nGPU {seconds:.3f} s ({first:.1f} s at first); {there.method}")
    print(f"CPU {on_cpu:.3f} s, {on_cpu / seconds:.1f} times as long; {here.method}")

    from numba import cuda

    sweep(model, options.turns, cuda, options.copy)
    if options.peer_python and options.problem == "perishable":
        peer(options, seconds)


if __name__ == "__main__":
    main()
