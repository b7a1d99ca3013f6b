"""Dropout for the CPU, where torch draws a mask one number at a time, on one core."""

import numpy as np
import torch
from torch import Tensor, nn

LEVELS = 1 << 16
DRAWS_PER_WORD = 4


class BulkDropout(nn.Dropout):
    """The rate is rounded to a 65,536th. The mask still follows from torch's seed."""

    def forward(self, input: Tensor) -> Tensor:
        lowest_kept = round(self.p * LEVELS)
        if not self.training or not 0 < lowest_kept < LEVELS:
            return super().forward(input)
        source = np.random.SFC64(int(torch.randint(1 << 62, ())))
        draws = source.random_raw(input.numel() // DRAWS_PER_WORD + 1).view(np.uint16)[: input.numel()]
        kept = torch.from_numpy((draws >= lowest_kept).view(np.uint8)).view(input.shape)
        return input * kept.to(input.dtype).mul_(LEVELS / (LEVELS - lowest_kept))


def draw_masks_in_bulk(network: nn.Module) -> None:
    for name, module in list(network.named_modules()):
        if type(module) is nn.Dropout and not module.inplace:
            network.set_submodule(name, BulkDropout(module.p).train(module.training))
