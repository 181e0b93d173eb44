"""The model as a function from tensors to tensors, with everything else closed over."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from pytest_convert.reference.module import ModuleReference

Watch = contextlib.AbstractContextManager[Any]


class Flat(torch.nn.Module):
    def __init__(self, reference: ModuleReference, watch: Watch) -> None:
        super().__init__()
        model = reference.model
        if isinstance(model, torch.jit.ScriptModule):
            self.model = model
        else:
            # Sharing the model's tables keeps each weight and node named as the user's own export
            # names it, and names decide some of a converter's faults.
            for table in ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set"):
                vars(self)[table] = vars(model)[table]
        self.training = False
        vars(self).update(_reference=reference, _watch=watch)

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        reference: ModuleReference = vars(self)["_reference"]
        names = [tensor.name for tensor in reference.call.tensors]
        with vars(self)["_watch"]:
            return tuple(reference.forward(dict(zip(names, tensors, strict=True))).values())
