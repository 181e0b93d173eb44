"""The zoo's models are what they claim to be."""

import pytest
import torch

from models_zoo import bilstm, carn, dense
from pytest_convert import UsageError


def test_carn_has_its_published_size_and_all_three_scales():
    model = carn.CarnM(group=4)
    assert sum(parameter.numel() for parameter in model.parameters()) == 414_811
    assert [model(torch.rand(1, 3, 2, 5), scale).shape[3] for scale in (2, 3, 4)] == [10, 15, 20]


def test_both_taggers_compute_the_same():
    tokens, lengths = torch.randint(99, (3, 4)), torch.tensor([4, 2, 1])
    backwards = bilstm.BILSTM_UNSORTED.model(tokens.flip(0), lengths.flip(0))
    assert torch.allclose(bilstm.BILSTM.model(tokens, lengths), backwards.flip(0), atol=1e-6)


@pytest.mark.parametrize(
    "wrap", [dict, lambda w: {"state_dict": {f"module.{k}": v for k, v in w.items()}}]
)
def test_a_checkpoint_replaces_the_weights(tmp_path, wrap):
    torch.save(wrap({"linear.weight": torch.ones(64, 768)}), tmp_path / "weights.pth")
    assert dense.DENSE.load(tmp_path / "weights.pth").model.linear.weight.min() == 1
    assert dense.DENSE.model.linear.weight.max() < 1


def test_a_checkpoint_of_another_model_is_refused(tmp_path):
    torch.save({"other": torch.ones(1)}, tmp_path / "weights.pth")
    with pytest.raises(UsageError, match=r"does not fit dense.*linear.weight"):
        dense.DENSE.load(tmp_path / "weights.pth")
