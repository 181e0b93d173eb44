"""A named-entity tagger on packed sequences.

Its user's initial state had a batch of 1 frozen in at opset 11, and sorting failed at opset 9.
"""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from pytest_convert import Input, KnownFailure, ZooModel

VOCABULARY, EMBEDDING, HIDDEN, TAGS = 5000, 128, 384, 9


class Tagger(nn.Module):
    def __init__(self, presorted: bool = True) -> None:
        super().__init__()
        self.presorted = presorted
        self.embedding = nn.Embedding(VOCABULARY, EMBEDDING)
        self.lstm = nn.LSTM(EMBEDDING, HIDDEN, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * HIDDEN, TAGS)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(
            self.embedding(tokens), lengths.long(), batch_first=True, enforce_sorted=self.presorted
        )
        # Without total_length PyTorch trims to the longest row, and the exported graph does not.
        states, _ = pad_packed_sequence(
            self.lstm(packed)[0], batch_first=True, total_length=tokens.shape[1]
        )
        scores: Tensor = self.head(states)
        return scores


def arguments(presorted: bool, *repairs: str) -> dict[str, object]:
    return {
        "inputs": {
            "tokens": Input(("batch", "seq"), dtype="int64", low=0, high=VOCABULARY - 1),
            "lengths": Input.lengths("batch", max="seq", sorted=presorted),
        },
        "dims": {"batch": (1, 16), "seq": (1, 64)},
        "repairs": repairs,
    }


BILSTM = ZooModel(
    "bilstm",
    Tagger,
    arguments(True, "lstm-lengths"),
    stock_failures=[
        KnownFailure("X2Paddle exits on a packed LSTM", target="paddle", stage="convert")
    ],
)
BILSTM_UNSORTED = ZooModel(
    "bilstm_unsorted",
    lambda: Tagger(presorted=False),
    arguments(False, "lstm-lengths", "scatter-elements", "dynamic-shapes"),
    known_failures=[
        KnownFailure(
            "torch cannot export a sort of dynamic size", stage="export", opsets=range(7, 10)
        ),
        KnownFailure(
            "torch writes an invalid graph: TopK takes integers only from opset 11",
            target="onnxruntime",
            stage="load",
            opsets=10,
        ),
    ],
    stock_failures=[
        KnownFailure(
            "X2Paddle has no ScatterElements",
            target="paddle",
            stage="convert",
            opsets=range(10, 21),
        )
    ],
)
