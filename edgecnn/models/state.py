"""Fitting a state dict to a model: its names, its number of classes, and a strict load."""

from collections.abc import Callable, Collection
from pathlib import Path

import torch
from torch import nn

from edgecnn.core.errors import EdgeCNNError, first_few
from edgecnn.models.base import State


def unwrapped(state: State, expected: Collection[str], adapt: Callable[[State], State]) -> State:
    """`state` without the prefixes of DataParallel, torch.compile or a trainer's own wrapper.

    A prefix goes only if that brings the names closer to `expected`, since a model may well have
    a layer called `module` itself.
    """
    state = {
        ".".join(part for part in key.split(".") if part != "_orig_mod"): value
        for key, value in state.items()
    }
    candidates = [adapt(state)]
    while len({key.partition(".")[0] for key in state}) == 1 and all("." in key for key in state):
        state = {key.partition(".")[2]: value for key, value in state.items()}
        candidates.append(adapt(state))
    return max(candidates, key=lambda candidate: sum(key in expected for key in candidate))


def fit(
    build: Callable[[int], nn.Module],
    classes: int,
    state: State,
    adapt: Callable[[State], State] = dict,
) -> tuple[State, int]:
    """`state` under the model's own names, and the number of classes that it was trained for.

    Building the model with one more class shows which dimension counts them, and in what steps.
    """
    usual = build(classes).state_dict()
    state = unwrapped(state, usual, adapt)
    differing = [key for key in usual if key in state and state[key].shape != usual[key].shape]
    larger = build(classes + 1).state_dict() if differing else {}
    for key in differing:
        sizes = zip(state[key].shape, usual[key].shape, larger[key].shape, strict=False)
        for found, size, next_size in sizes:
            if next_size != size:
                return state, max(1, classes + (found - size) // (next_size - size))
    return state, classes


def load_strictly(module: nn.Module, state: State, path: Path, name: str) -> None:
    """Load every tensor or none. A module on the meta device takes them over without a copy."""
    own = module.state_dict()
    # Older checkpoints lack this counter, which inference does not read.
    counters = {key: torch.tensor(0) for key in own if key.endswith(".num_batches_tracked")}
    state = counters | state
    if faults := _faults(own, state):
        raise EdgeCNNError(
            f"The checkpoint '{path}' does not fit {name}: {'; '.join(faults)}. Check that it was "
            "saved from this architecture."
        )
    for key, _ in module.named_parameters():
        if not state[key].sum(dtype=torch.float32).isfinite():
            raise EdgeCNNError(
                f"'{key}' in '{path}' holds NaN or infinity. Use a checkpoint from before the "
                "training diverged."
            )
    on_meta = any(tensor.is_meta for tensor in own.values())
    # Updating in place keeps the version notes that some layers read while loading.
    own.update({key: state[key].to(own[key].dtype).contiguous() for key in own})
    module.load_state_dict(own, assign=on_meta)


def _faults(own: State, state: State) -> list[str]:
    missing = [f"'{key}'" for key in own if key not in state]
    unexpected = [f"'{key}'" for key in state if key not in own]
    misshapen = [
        f"'{key}' ({list(state[key].shape)}, not {list(tensor.shape)})"
        for key, tensor in own.items()
        if key in state and not nn.parameter.is_lazy(tensor) and state[key].shape != tensor.shape
    ]
    kinds = {"it lacks": missing, "the model has no": unexpected, "the shape differs in": misshapen}
    return [f"{fault} {first_few(keys)}" for fault, keys in kinds.items() if keys]
