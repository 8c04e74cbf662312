"""The parts of a block, in plain PyTorch. `optk.kernels` has a faster subclass of most."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from optk.model.architecture import Architecture


def gelu(x: Tensor, form: str) -> Tensor:
    return F.gelu(x, approximate="tanh" if form == "tanh" else "none")


class MLP(nn.Module):
    """down(activation(up(x))), or with a gate, down(activation(value) * gate)."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        hidden, bias = architecture.hidden, architecture.mlp_bias
        self.gated, self.gelu = architecture.gated, architecture.gelu
        self.activation = architecture.activation
        self.up_proj = nn.Linear(hidden, architecture.up_width, bias)
        self.dropout = nn.Dropout(architecture.mlp_dropout)
        self.down_proj = nn.Linear(architecture.feed_forward, hidden, bias)

    def forward(self, x: Tensor) -> Tensor:
        if self.gated:
            value, gate = self.up_proj(x).chunk(2, dim=-1)
            x = self._activate(value) * gate
        else:
            x = self._activate(self.up_proj(x))
        output: Tensor = self.down_proj(self.dropout(x))
        return output

    def _activate(self, x: Tensor) -> Tensor:
        match self.activation:
            case "gelu":
                return gelu(x, self.gelu)
            case "silu":
                return F.silu(x)
            case "squared-relu":
                return F.relu(x).square()


class Residual(nn.Module):
    """Adds a branch's output, after dropout, to the stream that the branch read."""

    def __init__(self, dropout_p: float) -> None:
        super().__init__()
        self.dropout_p = dropout_p

    def forward(self, x: Tensor, branch: Tensor) -> Tensor:
        return x + F.dropout(branch, self.dropout_p, self.training)


class BatchNorm(nn.Module):
    """Over a micro-batch's tokens in training, and by running means of those otherwise."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(width))
        self.bias = nn.Parameter(torch.empty(width))
        self.running_mean = nn.Buffer(torch.empty(width))
        self.running_var = nn.Buffer(torch.empty(width))

    def forward(self, x: Tensor) -> Tensor:
        statistics = self.running_mean, self.running_var
        return F.batch_norm(x.float(), *statistics, self.weight, self.bias, self.training).to(x)


class RMSNorm(nn.Module):
    """x / √(mean(x²) + ε) times a gain (Zhang and Sennrich, 2019), in fp32 at least."""

    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.empty(width)), eps

    def forward(self, x: Tensor) -> Tensor:
        dtype = torch.promote_types(x.dtype, torch.float32)
        return F.rms_norm(x.to(dtype), self.weight.shape, self.weight.to(dtype), self.eps).to(x)


def layer_norm(architecture: Architecture, width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, architecture.norm_eps, bias=architecture.norm_bias)


def make_norm(architecture: Architecture, width: int) -> nn.Module:
    match architecture.norm:
        case "layer":
            return layer_norm(architecture, width)
        case "rms":
            return RMSNorm(width, architecture.norm_eps)
        case "batch":
            return BatchNorm(width)
