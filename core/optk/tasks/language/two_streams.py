"""XLNet's two-stream attention (Yang et al., 2019), as one batch for the ordinary block.

The content stream is the batch's own tokens. The query stream is one more row for each target,
after its sequence, with the target's position and not its token. Counting the targets 1, 2...
in the order of prediction, and the context as 0:

- a content row of rank t sees the content rows of rank ≤ t, and so itself;
- the query row of target t sees those of rank < t;
- no row sees a query row.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from optk.batch import Batch, Visibility, filler_tokens


def with_query_stream(batch: Batch, targets: Tensor, width: int) -> tuple[Batch, Tensor]:
    """Both streams, and the row of each target's query.

    `targets` has the targets' rows, each sequence's in the order of prediction.
    """
    assert batch.query_token is not None
    queries = torch.full_like(targets, batch.query_token)
    batch = batch.without_filler()
    content_rows = torch.arange(len(batch.tokens), device=targets.device)
    target_ranks = torch.arange(1, len(targets) + 1, device=targets.device)
    content_ranks = torch.zeros_like(content_rows).scatter(0, targets, target_ranks)
    never_seen = torch.full_like(targets, len(targets) + 1)
    sources = torch.cat([content_rows, targets])  # the content row that each row stands at
    sequences = batch.sequences[sources]
    order = sequences.argsort(stable=True)

    lengths = sequences.bincount().cpu().numpy()
    filler = filler_tokens(len(order), width)
    # Attention pads all sequences to the longest, so no filler sequence may be longer.
    filler_lengths = np.diff([*range(0, filler, lengths.max()), filler]).astype(lengths.dtype)

    def laid_out(*parts: Tensor, fill: int = 0) -> Tensor:
        return F.pad(torch.cat(parts)[order], (0, filler), value=fill)

    both = Batch(
        tokens=laid_out(batch.tokens, queries),
        positions=laid_out(batch.positions[sources]),
        segments=laid_out(batch.segments[sources]),
        sequences=laid_out(sequences, fill=len(lengths)),
        lengths=np.concatenate([lengths, filler_lengths]),
        sequence_counts=batch.sequence_counts,
        targets={},
        visibility=Visibility(
            rank=laid_out(content_ranks, never_seen),
            horizon=laid_out(content_ranks, target_ranks - 1),
        ),
    )
    return both, order.argsort()[len(content_rows) :]
