"""Data sets for a recipe: read from a file, simulated or converted."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from fwgen.data import (
    Arrays,
    check_readable,
    check_writable,
    match_inputs,
    read_arrays,
    read_parts,
    write_arrays,
)
from fwgen.errors import InputError
from fwgen.project.model import Model, registered_names
from fwgen.project.recipe import find_recipe

DEFAULT_SAMPLES = 1000
# Training simulates with seed 0, so that seed would give rows that the weights have seen.
DEFAULT_SEED = 100


def load_data(definition: Model | None, path: Path | str) -> Arrays:
    """The arrays in a file. A registered model preprocesses its field's formats itself."""
    check_readable(Path(path))
    arrays = None if definition is None else definition.read(Path(path))
    return read_arrays(path) if arrays is None else arrays


def load_parts(definition: Model | None, path: Path, inputs: Collection[str]) -> Iterator[Arrays]:
    """What `load_data` gives, in runs of rows."""
    check_readable(path)
    parts = iter(()) if definition is None else definition.read_parts(path)
    first = next(parts, None)
    return read_parts(path, inputs) if first is None else chain([first], parts)


def make_data(
    model: str | Path,
    output: Path | str,
    samples: int | None = None,
    seed: int | None = None,
    source: Path | str | Sequence[Path | str] = (),
) -> int:
    """Write a data set for a registered model or its recipe, and return its number of rows.

    It is simulated from `seed`, or else converted from the first `samples` of each `source`.
    """
    definition = find_recipe(model).definition
    if definition is None:
        raise InputError(
            f"{model} has no simulation of its own, so pass your data file straight to --data. "
            f"These have one: {', '.join(registered_names())}."
        )
    seed = DEFAULT_SEED if seed is None else seed
    if (samples is not None and samples < 1) or seed < 0:
        raise InputError("The number of samples must be at least 1, and the seed at least 0.")
    output = Path(output)
    sources = [Path(s) for s in ([source] if isinstance(source, Path | str) else source)]
    if sources:
        check_writable(output)
        arrays = _converted(definition, sources, samples, output)
    else:
        samples = samples or DEFAULT_SAMPLES
        if definition.simulate_raw(output, samples, seed):
            return samples
        check_writable(output, ["the inputs", "label"])
        arrays = definition.simulate(samples, seed)
    write_arrays(output, arrays)
    return len(next(iter(arrays.values())))


def _converted(definition: Model, sources: list[Path], samples: int | None, output: Path) -> Arrays:
    for path in sources:
        check_readable(path)
        if output.exists() and output.samefile(path):
            raise InputError(f"The output would overwrite the source {path}. Name another file.")
    parts = []
    for path in sources:
        arrays = definition.read(path)
        if arrays is None:
            arrays = read_arrays(path)
            shapes = {tensor.name: tensor.shape[1:] for tensor in definition.network().inputs}
            arrays = match_inputs(arrays, shapes, str(path))
        rows = samples and samples * definition.rows_per_sample
        parts.append({name: values[:rows] for name, values in arrays.items()})
    parts = definition.reconciled(parts)
    for path, part in zip(sources, parts, strict=True):
        if _layout(part) != _layout(parts[0]):
            raise InputError(
                f"{path} gives the arrays {_layout(part)}, but {sources[0]} gives "
                f"{_layout(parts[0])}. Convert them one by one."
            )
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _layout(arrays: Arrays) -> dict[str, tuple[int, ...]]:
    return {name: values.shape[1:] for name, values in arrays.items()}
