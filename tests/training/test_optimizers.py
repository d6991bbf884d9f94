import copy

import torch

from mne_luna.training.optimizers import WEIGHT_DECAY, Optimizers
from mne_luna.training.options import TrainingOptions


def test_our_adamw_takes_the_steps_of_torchs():
    ours = torch.nn.Linear(3, 2)
    theirs, idle = copy.deepcopy(ours), torch.nn.Parameter(torch.ones(1))
    groups = [{"params": list(ours.parameters()), "share": 0.5}, {"params": [idle], "share": 1}]
    optimizers = Optimizers(groups, TrainingOptions(0.2))
    reference = torch.optim.AdamW(theirs.parameters(), 0.1, (0.9, 0.98), weight_decay=WEIGHT_DECAY)
    for x in torch.randn(5, 3):
        for model in (ours, theirs):
            model.zero_grad()
            model(x).square().sum().backward()
        optimizers.step(0.2)
        reference.step()
    assert torch.allclose(ours.weight, theirs.weight, atol=1e-6) and idle.item() == 1
