import os

from accelerate import PartialState
from helpers import configure

from cutline.kernels.machine import Machine
from cutline.project import stage


def test_a_schedulers_variables_do_not_make_a_stage_distributed(tmp_path, monkeypatch):
    monkeypatch.chdir(configure(tmp_path))
    monkeypatch.setattr(stage, "declared", lambda name, params: ([], []))
    monkeypatch.setattr(PartialState, "_shared_state", {})
    for name in ("WORLD_SIZE", "PMI_SIZE"):
        monkeypatch.setenv(name, "2")
    world_sizes = []

    def main(params, runtime):
        world_sizes.extend([Machine(runtime, join=True).size, PartialState(cpu=True).num_processes])

    stage.run(main, spread=True)
    assert world_sizes == [1, 1]
    assert os.environ["WORLD_SIZE"] == "2"
