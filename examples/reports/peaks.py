"""A module that finds the mutual best matches in a table of scores, with a reshape to five axes and back."""

import torch


class Peaks(torch.nn.Module):
    def forward(self, x):
        confident = (x > 0.5).float().reshape(1, 64, 64, 64, 64).reshape(1, 4096, 4096)
        best_in_row = x == x.max(dim=2, keepdim=True)[0]
        best_in_column = x == x.max(dim=1, keepdim=True)[0]
        a = (confident * best_in_row * best_in_column).max(dim=2)[0]
        return a, a[0] * torch.arange(4096, device=x.device)
