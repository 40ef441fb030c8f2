import pytest

import banach
from banach.models import memory


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    job = tmp_path / "jobs" / "mine"
    job.mkdir(parents=True)
    for folder, limit in ((job, "max"), (job.parent, "5000")):
        (folder / "memory.max").write_text(limit)
        (folder / "memory.current").write_text("3000")
        (folder / "memory.stat").write_text("anon 2500\ninactive_file 400\n")
    (tmp_path / "membership").write_text("0::/jobs/mine\n")
    monkeypatch.setattr(memory, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.delenv(memory.LIMIT, raising=False)
    assert memory.free_memory() == 2400


def test_stored_models_are_refused_with_advice(monkeypatch):
    model = banach.problems.random_mdp(states=2000)
    needed = banach.memory_needed(model, banach.Discounted(0.9))
    monkeypatch.setenv(memory.LIMIT, str(0.9 * needed / 1e9))
    with pytest.raises(banach.ModelError, match=r"2,000 states .* needs about .*from_step"):
        banach.solve(model, banach.Discounted(0.9), method="policy_iteration")
    monkeypatch.setenv(memory.LIMIT, "plenty")
    with pytest.raises(banach.ModelError, match="BANACH_MEMORY_GB must be a positive number"):
        banach.solve(model, banach.Discounted(0.9))
