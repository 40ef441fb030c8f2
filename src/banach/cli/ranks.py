"""The command line under `mpiexec`: the ranks share one solve, and rank 0 speaks for them."""

import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from banach.cli.kinds import MODELS
from banach.cli.script import is_script
from banach.cli.source import Source, parse_start
from banach.errors import ModelError
from banach.extras import require

if TYPE_CHECKING:
    from banach.kernels.runtime.mpi import Communicator

SWITCH = "BANACH_MPI"
"""An environment variable. Set to 0, it makes each process work alone."""

# What MPICH and Intel MPI, Open MPI, and Slurm with PMIx call the size and the rank.
_LAUNCHERS = (
    ("PMI_SIZE", "PMI_RANK"),
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("SLURM_STEP_NUM_TASKS", "PMIX_RANK"),
)

communicator: "Communicator | None" = None
"""The ranks that share the command being run, if any do."""


def speaks() -> bool:
    """Whether this process is the one that prints and writes."""
    return communicator is None or communicator.leads


def launch() -> tuple[int, int]:
    """The number of ranks, and this one's, as the launcher states them."""
    if os.environ.get(SWITCH) != "0" and _connected():
        for size, rank in _LAUNCHERS:
            if os.environ.get(size, "").isdigit() and os.environ.get(rank, "").isdigit():
                return int(os.environ[size]), int(os.environ[rank])
    return 1, 0


def _connected() -> bool:
    """A program that a rank starts inherits its variables, but not its line to the launcher."""
    try:
        return "PMI_FD" not in os.environ or stat.S_ISSOCK(
            os.fstat(int(os.environ["PMI_FD"])).st_mode
        )
    except (OSError, ValueError):
        return False


@contextmanager
def _silently() -> Iterator[None]:
    """Rank 0 reports all that happens here, and gives the exit status."""
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        try:
            yield
        except BaseException:
            return


def share(command: Callable[[], None], arguments: Sequence[str], size: int, rank: int) -> None:
    """Run a command as one of several ranks. Ranks with different commands run their own."""
    try:
        world = require("mpi4py.MPI", "mpi").COMM_WORLD
        if world.Get_size() != size:
            raise ModelError(
                f"{size} processes were started, but MPI does not connect them. Use the mpiexec "
                f"of the MPI library that mpi4py loads, or set {SWITCH}=0 to let each work alone."
            )
    except (ModelError, ImportError, RuntimeError) as error:
        if rank:
            return
        if isinstance(error, RuntimeError):  # how mpi4py says that it has no library to load
            raise ModelError(
                f"mpi4py found no MPI library ({error}). Try: pip install mpich"
            ) from None
        raise
    errand = list(arguments), os.getcwd()
    if any(other != errand for other in world.allgather(errand)):
        command()
    elif rank:
        with _silently():
            _on_all_ranks(command, world, arguments)
    else:
        _on_all_ranks(command, world, arguments)


def _on_all_ranks(command: Callable[[], None], world: Any, arguments: Sequence[str]) -> None:
    from banach.kernels.runtime.mpi import joined

    global communicator
    try:
        with joined(world) as communicator:
            try:
                if world.Get_rank() == 0 or list(arguments[:1]) == ["solve"]:
                    command()
            except SystemExit as stop:
                if stop.code:
                    raise
    finally:
        communicator = None


def shared_model(source: Source) -> Any:
    """The model, or this rank's part of it. Unless it is saved, rank 0 builds it."""
    if communicator is None:
        return source.load(*MODELS)
    import numba

    from banach.formats.archive.shares import deal, load_share
    from banach.models.computed.model import ComputedMDP
    from banach.models.mdp import MDP

    path, start = Path(source.name), source.start
    if communicator.agree(path.is_file() and not source.settings):
        saved = load_share(path, communicator, None, source.minimize, source.terminal or None)
        if saved is not None:
            return saved.starting(parse_start(saved.states, start)) if start else saved
    model = source.load(*MODELS) if communicator.leads else None
    if not communicator.leads and path.suffix.lower() in ("", ".py"):
        idle: Any = numba.njit(lambda: 0)
        idle()  # the compiler is slow to start, so use the wait
    if communicator.leads and not isinstance(model, MDP):
        raise ModelError(
            f"Ranks can share only an MDP, and {source.name} is not one. Leave out mpiexec."
        )
    if not communicator.agree(isinstance(model, ComputedMDP)):
        return deal(model, communicator)
    if is_script(path):
        sys.path.insert(0, str(path.resolve().parent))  # its functions may name its neighbours
    return communicator.send(lambda: model, 0, range(1, communicator.size)) or model
