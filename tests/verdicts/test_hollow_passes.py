"""Each check passes without ever reaching the code that is wrong."""

import torch
from torch import nn

from pytest_convert import Input
from tests.verdicts.kit import ORT, Model, does_not_pass, exporting, fails


def test_a_dummy_mask_of_ones(convert_roundtrip):
    """As in nearly every export script. Tracing keeps the branch for unpadded batches."""

    def forward(self, ids, mask):
        hidden = self.table(ids)
        if not mask.all():
            return (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return hidden.mean(1) + 0 * mask.sum(1, keepdim=True)

    args = torch.randint(100, (2, 8)), torch.ones(2, 8, dtype=torch.long)
    axes = {name: {0: "batch", 1: "seq"} for name in ("ids", "mask")}
    with fails():
        convert_roundtrip(
            Model(forward, table=nn.Embedding(100, 8)),
            args=args,
            input_names=list(axes),
            dynamic_axes=axes,
            **ORT,
        )


def test_dummy_token_ids_of_ones(convert_roundtrip):
    """The embedding says which ids exist. The graph is wrong for all from 100 up."""
    model = Model(
        lambda self, ids: self.table(ids.clamp(max=99) if exporting() else ids),
        table=nn.Embedding(30000, 4),
    )
    args = (torch.ones(1, 8, dtype=torch.long),)
    with fails():
        convert_roundtrip(
            model,
            args=args,
            input_names=["ids"],
            dynamic_axes={"ids": {0: "batch", 1: "seq"}},
            **ORT,
        )


def test_padded_detections_that_never_fire(convert_roundtrip):
    def forward(self, image):
        rows = self.head(image)[0].flatten(1).T
        boxes = rows[rows[:, 4].sigmoid() > 0.5, :4]
        return torch.cat([boxes * 2 if exporting() else boxes, torch.zeros(10, 4)])[:10]

    model = Model(forward, head=nn.Conv2d(3, 5, 1))
    model.head.bias.data[4] = -8
    with does_not_pass():
        convert_roundtrip(model, inputs={"image": Input((1, 3, "h", "w"), low=0, high=1)}, **ORT)


def test_a_graph_that_ignores_its_input(convert_roundtrip):
    """Noise holds no object, so tracing takes the nothing-found branch: the graph is one Constant.

    Report: https://github.com/signatrix/efficientdet/issues/45
    """

    def forward(self, image):
        scores = self.head(image).sigmoid().flatten()
        return torch.zeros(3) if (scores > 0.5).sum() == 0 else scores.topk(3).values

    model = Model(forward, head=nn.Conv2d(1, 1, 4, stride=4))
    model.head.weight.data[:] = (torch.arange(4)[:, None] + torch.arange(4)) % 2 * 2.0 - 1
    model.head.bias.data[:] = -7
    with does_not_pass():
        convert_roundtrip(model, inputs={"image": Input((1, 1, 16, 16), low=0, high=1)}, **ORT)


def test_control_an_output_that_is_meant_to_be_constant(convert_roundtrip):
    model = Model(
        lambda self, x: (self.head(x), self.anchors + 0),
        head=nn.Linear(4, 4),
        anchors=torch.rand(6, 4),
    )
    convert_roundtrip(model, inputs={"x": ("batch", 4)}, **ORT)
