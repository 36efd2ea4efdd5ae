"""The order of a file's operators that keeps the least alive at once."""

from typing import NamedTuple

from edgecnn.backends.tflite.file import ModelFile

_BEAM = 24


class _State(NamedTuple):
    peak: int
    alive: int
    order: tuple[int, ...]
    ready: tuple[int, ...]


def reordered(file: ModelFile) -> ModelFile:
    """By a beam search, since the number of orders grows exponentially with the branches."""
    operators, kept = file.graph.operators, set(file.graph.outputs)
    reads = [set(file.activations(op)) for op in operators]
    makers = {tensor: index for index, op in enumerate(operators) for tensor in op.outputs}
    needs = [sum({1 << makers[t] for t in tensors if t in makers}) for tensors in reads]
    readers: dict[int, list[int]] = {}
    for index, tensors in enumerate(reads):
        for tensor in tensors:
            readers.setdefault(tensor, []).append(index)

    start = sum(map(file.nbytes, file.graph.inputs))
    states = {0: _State(start, start, (), tuple(n for n, need in enumerate(needs) if not need))}
    for _ in operators:
        following: dict[int, _State] = {}
        for done, state in states.items():
            for index in state.ready:
                after, made = done | 1 << index, operators[index].outputs
                alive = state.alive + sum(map(file.nbytes, made))
                freed = (t for t in reads[index] - kept if all(after >> n & 1 for n in readers[t]))
                opened = {n for t in made for n in readers.get(t, ()) if not needs[n] & ~after}
                found = _State(
                    max(state.peak, alive),
                    alive - sum(map(file.nbytes, freed)),
                    (*state.order, index),
                    tuple(sorted({*state.ready, *opened} - {index})),
                )
                following[after] = min(following.get(after, found), found)
        states = dict(sorted(following.items(), key=lambda item: item[1])[:_BEAM])
    return file.with_operators([operators[index] for index in min(states.values()).order])
