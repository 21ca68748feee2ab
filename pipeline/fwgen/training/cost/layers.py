"""Layers that learn their own precision. They exist only while training, and are never saved.

Each weight learns how much noise it bears, and pays for the digits that this precision will need.
Then the weights are fixed one by one on values of few signed digits, while the rest make up for it.
"""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from fwgen.graph import Clip, Dense, Fixed
from fwgen.layers.kernels import clip
from fwgen.quantize.sensitivity import rms
from fwgen.training.settings import Training

# Shares of the training at which widths, then ranges, become whole numbers, and weights are fixed.
_WIDTHS_FIXED, _RANGES_FIXED = 0.35, 0.42
_FIRST_WEIGHT_FIXED, _LAST_WEIGHT_FIXED = 0.62, 0.92
# Between these shares, the weights of least worth are pruned, if a sparsity is asked for.
_FIRST_PRUNED, _LAST_PRUNED = 0.25, 0.6
# Marks a weight as fixed by pruning, which does not yet settle its matrix's step.
_PRUNED = 2.0
# Each signed digit divides the error of a weight by about five.
_DIGITS_PER_LOG = 1 / math.log(5)
_MOST_DIGITS = 5
# The first weights to be fixed pay this many times the price of a digit: others make up for them.
_FIRST_PRICE = 3.0
# Weights of more than six bits may trade up to two of their low bits for range.
_KEPT_BITS, _TRADED_BITS = 6, 2
# A weight's unit, over the noise that it starts with.
_PACE = 5.0
# The share of each batch in the mean of a matrix's inputs.
_MEAN_PACE = 0.05
# No weight is further than this, in units of its noise, from the value that it would choose.
REACH = math.sqrt(2 / _DIGITS_PER_LOG)


class Stateful(keras.layers.Layer):
    def variable(self, values: Any, **options: Any) -> Any:
        start = np.asarray(values, np.float32)
        return self.add_weight(
            shape=start.shape, initializer=lambda *_, **__: ops.convert_to_tensor(start), **options
        )


class LearnedDense(Stateful):
    """Starts with this `noise`, relative to the weights' RMS. `x` is the type that it reads.

    It works on inputs less their running mean, since the bias can take that part of any error.
    """

    def __init__(self, op: Dense, x: Fixed, noise: float, in_loop: bool, **options: Any) -> None:
        super().__init__(**options)
        self._in_loop = in_loop
        fixed = Fixed.covering(op.weights)
        fixed |= Fixed(-1, 1, fixed.fraction)
        self._finest, self._limit = fixed.step, fixed.full.high
        # A NumPy scalar would turn TensorFlow's tensors into float64.
        self._coarsest = fixed.step * 2.0 ** min(max(fixed.width - _KEPT_BITS, 0), _TRADED_BITS)
        # In these units, one learning rate suits all variables.
        self._unit = _PACE * noise * (rms(op.weights) or 1.0)
        self._bias_unit = max(_PACE * noise * rms(op.bias), self._unit * max(x.max, -x.min) / 8)
        reach = float(self._limit * self._coarsest / self._unit)
        self.kernel = self.variable(
            op.weights / self._unit, constraint=lambda v: ops.clip(v, -reach, reach)
        )
        self.bias = self.variable(op.bias / self._bias_unit)
        self.log_noise = self.variable(
            np.full(op.weights.shape, -math.log(_PACE)), name="log_noise"
        )
        # For each weight: this step's random number, whether it is fixed, its code and its digits.
        self.state = self.variable(np.zeros((4, *op.weights.shape)), trainable=False)
        self.step = self.variable(fixed.step, trainable=False)
        self.mean = self.variable(np.zeros(len(op.weights)), trainable=False)
        # Undoes what the moves of the mean would do to the result.
        self.offset = self.variable(np.zeros_like(op.bias), trainable=False)

    def call(self, x: Any, training: bool = False) -> Any:
        rows = ops.reshape(x, (-1, x.shape[-1]))
        if training and not self._in_loop:
            move = ops.stop_gradient(ops.mean(rows, 0) - self.mean) * _MEAN_PACE
            self.mean.assign(self.mean + move)
            self.offset.assign(self.offset + ops.stop_gradient(ops.matmul(move, self._weights())))
        weights = self._weights(self.state[0] * ops.exp(self.log_noise.value))
        bias = self.bias * self._bias_unit + self.offset - ops.matmul(self.mean.value, weights)
        y = ops.matmul(rows, weights) + bias
        return ops.reshape(y, (-1, *x.shape[1:-1], y.shape[-1]))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], *self.bias.shape)

    def _weights(self, noise: Any = 0.0) -> Any:
        _, fixed, codes, _ = ops.unstack(self.state.value)
        return ops.where(fixed > 0, codes * self.step, (self.kernel + noise) * self._unit)

    def adders(self) -> Any:
        """The matrix's signed digits: a smooth count for the weights that are still free."""
        _, fixed, _, digits = ops.unstack(self.state.value)
        smooth = ops.log1p(self._over_noise()) * _DIGITS_PER_LOG / 2
        return ops.sum(ops.where(fixed > 0, digits, smooth))

    def _over_noise(self) -> Any:
        return self._pooled(ops.square(self.kernel * ops.exp(-self.log_noise.value)))

    def worth(self) -> Any:
        """For each weight, a measure of what the loss would rise by without it."""
        _, fixed, codes, _ = ops.unstack(self.state.value)
        return ops.where(fixed > 0, ops.where(codes == 0, 0.0, math.inf), self._over_noise())

    def prune(self, most_worth: Any) -> None:
        draw, fixed, codes, digits = ops.unstack(self.state.value)
        due = ops.cast(ops.logical_and(fixed == 0, self.worth() <= most_worth), "float32")
        planes = [draw, fixed + due * _PRUNED, codes * (1 - due), digits * (1 - due)]
        self.state.assign(ops.stop_gradient(ops.stack(planes)))

    def _pooled(self, values: Any) -> Any:
        """For each weight, the mean over those that are pruned together with it."""
        return values

    def advance(self, progress: Any, draw: Any) -> None:
        _, fixed, codes, digits = ops.unstack(self.state.value)
        share = (progress - _FIRST_WEIGHT_FIXED) / (_LAST_WEIGHT_FIXED - _FIRST_WEIGHT_FIXED)
        step = ops.where(ops.any(fixed == 1), self.step.value, self._fitting_step())
        scale = self._unit / step
        wanted = ops.clip(self.kernel * scale, -self._limit, self._limit)
        price = _FIRST_PRICE ** (1 - ops.clip(share, 0, 1))
        noise = ops.exp(self.log_noise.value) * scale * ops.sqrt(price)
        best, count, near = self._choose(wanted, noise, share * ops.abs(share))
        due = ops.cast(ops.logical_or(near, share >= 1), "float32")
        chosen = [ops.where(fixed > 0, old, new) for old, new in ((codes, best), (digits, count))]
        self.state.assign(ops.stop_gradient(ops.stack([draw, ops.maximum(fixed, due), *chosen])))
        self.step.assign(ops.stop_gradient(step))

    def _fitting_step(self) -> Any:
        needed = ops.max(ops.abs(self.kernel.value)) * self._unit / self._limit
        step = self._finest
        for _ in range(_TRADED_BITS):
            step = step * (1 + ops.cast(needed > step, "float32"))
        return ops.minimum(step, self._coarsest)

    def _choose(self, wanted: Any, noise: Any, urgency: Any) -> tuple[Any, Any, Any]:
        """Each weight's code, its digits, and whether it is near enough to be fixed now.

        `urgency` passes 0 when the first weight is due, and 1 with the last.
        """
        best, count = cheapest_codes(wanted, noise, self._limit)
        return best, count, ops.abs(wanted - best) < ops.maximum(noise * REACH, 0.5) * urgency

    def constants(self) -> tuple[np.ndarray, np.ndarray]:
        state, step, bias, offset, mean = (
            np.asarray(variable.numpy(), np.float64)
            for variable in (self.state, self.step, self.bias, self.offset, self.mean)
        )
        weights = state[2] * step
        return weights, bias * self._bias_unit + offset - mean @ weights


def cheapest_codes(wanted: Any, noise: Any, limit: int) -> tuple[Any, Any]:
    """Integers near `wanted`, and their signed digits. Each digit is worth the error it saves."""
    codes = best = count = ops.zeros_like(wanted)
    least = ops.square(wanted / noise / REACH)
    for digits in range(1, _MOST_DIGITS + 1):
        rest = wanted - codes
        place = ops.floor(ops.log2(ops.maximum(ops.abs(rest), 1.0) * 4 / 3))
        codes = codes + ops.sign(rest) * ops.round(ops.exp(place * math.log(2)))
        price = ops.square((wanted - codes) / noise / REACH) + digits
        better = ops.logical_and(price < least, ops.abs(codes) <= limit)
        best, count = ops.where(better, codes, best), ops.where(better, float(digits), count)
        least = ops.where(better, price, least)
    return best, count


class LearnedQuantize(Stateful):
    """Learns its width, up to that of `fixed`, and its range. Neither counts the sign."""

    def __init__(self, fixed: Fixed, **options: Any) -> None:
        super().__init__(**options)
        self.signed = fixed.signed
        start = [fixed.width - fixed.signed, fixed.integer - fixed.signed]
        bounds = np.array([[1, start[1] - 8], [start[0], start[1] + 2]], np.float32)
        self.free = self.variable(start, constraint=lambda v: ops.clip(v, *bounds))
        # Whether each of the two is fixed, and if so on which number.
        self.state = self.variable([[0, 0], start], trainable=False)

    def bits(self) -> tuple[Any, Any]:
        """In all, and left of the point."""
        return tuple(ops.unstack(ops.where(self.state[0] > 0, self.state[1], self.free.value)))

    def call(self, x: Any) -> Any:
        width, integer = self.bits()
        step, count = 2.0 ** (integer - width), 2.0**width
        codes = ops.minimum(x / step, count - 1)
        codes = ops.maximum(codes, -count) if self.signed else clip(Clip(0), codes)
        return (codes + ops.stop_gradient(ops.round(codes) - codes)) * step

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def advance(self, progress: Any) -> None:
        due = ops.cast(progress >= np.array([_WIDTHS_FIXED, _RANGES_FIXED], np.float32), "float32")
        self.state.assign(ops.stop_gradient(ops.stack([due, ops.round(ops.stack(self.bits()))])))

    def fixed(self) -> Fixed:
        width, integer = (int(bits) + self.signed for bits in self.state.numpy()[1])
        return Fixed.of_width(width, integer, self.signed)


class Controller(Stateful):
    """Passes a value on, adds `penalty()` to the loss, and moves the other layers on by a step.

    They cannot do that themselves, since those in a loop body run many times a step.
    """

    def __init__(
        self,
        matrices: list[LearnedDense],
        quantizers: list[LearnedQuantize],
        penalty: Callable[[], Any],
        steps: int,
        settings: Training,
    ) -> None:
        super().__init__()
        self.matrices, self.quantizers = matrices, quantizers
        self._penalty, self._steps, self._sparsity = penalty, steps, settings.least_sparsity
        self.seeds = keras.random.SeedGenerator(settings.seed)
        self.done = self.add_weight(shape=(), initializer="zeros", dtype="int32", trainable=False)

    def call(self, x: Any, training: bool = False) -> Any:
        if training:
            self.add_loss(self._penalty())
            self._advance()
        return x

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def _advance(self) -> None:
        self.done.assign(self.done + 1)
        progress = ops.cast(self.done.value, "float32") / self._steps
        if self._sparsity:
            self._prune(progress)
        ends = np.cumsum([math.prod(matrix.kernel.shape) for matrix in self.matrices]).tolist()
        draws = keras.random.uniform(ends[-1:], -(3**0.5), 3**0.5, seed=self.seeds)
        for matrix, start, end in zip(self.matrices, [0, *ends], ends, strict=False):
            matrix.advance(progress, ops.reshape(draws[start:end], matrix.kernel.shape))
        for quantizer in self.quantizers:
            quantizer.advance(progress)

    def _prune(self, progress: Any) -> None:
        left = ops.clip((_LAST_PRUNED - progress) / (_LAST_PRUNED - _FIRST_PRUNED), 0, 1)
        worths = ops.concatenate([ops.ravel(matrix.worth()) for matrix in self.matrices])
        count = ops.cast(ops.ceil(self._sparsity * (1 - left**3) * worths.shape[0]), "int32")
        ranked = ops.pad(ops.sort(ops.stop_gradient(worths)), [(1, 0)], constant_values=-1.0)
        for matrix in self.matrices:
            matrix.prune(ops.take(ranked, count))
