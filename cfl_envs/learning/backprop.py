"""Forward and backward passes of a ReLU network under cross-entropy, by hand and compiled."""

import math

import numpy as np

from cfl_envs.core.arrays import Array, Floats, Floats32, Ints
from cfl_envs.core.compiled import compiled, inlined
from cfl_envs.learning.products import (
    Pointer,
    add_product,
    add_scaled,
    add_sparse_outer,
    clear,
    sparse_product,
)
from cfl_envs.learning.sparse import BIAS_ROW, C_ROW, SPARE_ROW, U_ROW
from cfl_envs.learning.vectors import LANES, at, exp, lane_max, lane_sum, load, pointer, splat, store
from cfl_envs.learning.vectors import zero_unless_positive as gate

CHUNK = 64
"""Samples that pass through the network together."""

# How the dataset is stored.
FLOATS, PIXELS, SPARSE = range(3)

# A layer is described by these integers. WEIGHTS is an offset into a model's row, and the rest from INPUT
# on are offsets into the scratch array, or their strides. Each input row ends in a 1, which meets the bias.
FAN_IN, FAN_OUT, PANEL_ROWS, WEIGHTS, INPUT, INPUT_STRIDE, OUTPUT, OUTPUT_STRIDE, ERROR, TRANSPOSED = range(
    10
)
LAYER_FIELDS = 10


@inlined
def _gather_dense(x: Pointer, scale: float, mean: Pointer, features: int, out: Pointer) -> None:
    for feature in range(features):
        out[feature] = np.float32(x[feature]) * scale - mean[feature]
    out[features] = 1.0


@inlined
def _gather_sparse(
    entries: Pointer, count: int, features: int, scale: float, offsets: Pointer, values: Pointer
) -> int:
    """Unpack one sample, with its three extra rows last, and return how many entries that makes."""
    for entry in range(count):
        offsets[entry] = np.int32(entries[entry] >> 8) * LANES
        values[entry] = np.float32(np.int32(entries[entry] & 255)) * scale
    for spare in range(count, count + 3):
        offsets[spare], values[spare] = (features + SPARE_ROW) * LANES, 0.0
    size = (count + 6) // 4 * 4
    offsets[size - 3], values[size - 3] = (features + BIAS_ROW) * LANES, 1.0
    offsets[size - 2], offsets[size - 1] = (features + C_ROW) * LANES, (features + U_ROW) * LANES
    return size


@inlined
def _score(
    logits: Pointer, errors: Pointer, layer: Pointer, labels: Pointer, count: int, step: float
) -> tuple[float, int]:
    """Summed loss and number right. `errors` receives `step` times the loss's gradient in the logits."""
    classes, stride = layer[FAN_OUT], layer[OUTPUT_STRIDE]
    loss, product, right = 0.0, 1.0, 0
    for sample in range(count):
        row, error = at(logits, sample * stride), at(errors, sample * stride)
        top = lane_max(load(row))
        for unit in range(LANES, classes, LANES):
            top = max(top, lane_max(load(at(row, unit))))
        powers = splat(0.0)
        for unit in range(0, classes, LANES):
            powers = powers + store(at(error, unit), exp(load(at(row, unit)) + splat(-top)))
        total, label = lane_sum(powers), labels[sample]
        for unit in range(0, classes, LANES):
            store(at(error, unit), load(at(error, unit)) * splat(step / total))
        error[label] -= step
        loss += top - row[label]
        product *= total  # one logarithm serves many samples
        if product > 1e250:
            loss, product = loss + math.log(product), 1.0
        if row[label] == top:
            first = 0
            while row[first] != top:  # a tie goes to the lowest class, as argmax decides it
                first += 1
            right += first == label
    return loss + math.log(product), right


@inlined
def _forward(model: Pointer, layer: Pointer, work: Pointer, count: int) -> None:
    for unit in range(0, layer[FAN_OUT], LANES):
        panel, out = at(model, layer[WEIGHTS] + unit * layer[PANEL_ROWS]), at(work, layer[OUTPUT] + unit)
        inputs, depth = at(work, layer[INPUT]), layer[FAN_IN] + 1
        add_product(out, layer[OUTPUT_STRIDE], inputs, layer[INPUT_STRIDE], 1, panel, LANES, count, depth)


@inlined
def _rectify(layer: Pointer, work: Pointer, count: int) -> None:
    out, stride = at(work, layer[OUTPUT]), layer[OUTPUT_STRIDE]
    for offset in range(0, count * stride, LANES):
        store(at(out, offset), gate(load(at(out, offset)), load(at(out, offset))))
    for sample in range(count):
        out[sample * stride + layer[FAN_OUT]] = 1.0


@inlined
def _pass_error_back(model: Pointer, layer: Pointer, below: Pointer, work: Pointer, count: int) -> None:
    errors, stride, transposed = at(work, below[ERROR]), layer[INPUT_STRIDE], at(work, layer[TRANSPOSED])
    clear(errors, (count + 3) * stride)
    for first in range(0, layer[FAN_IN], LANES):
        clear(transposed, layer[FAN_OUT] * LANES)
        for unit in range(layer[FAN_OUT]):
            column = at(model, layer[WEIGHTS] + (unit & -LANES) * layer[PANEL_ROWS] + unit % LANES)
            for lane in range(min(LANES, layer[FAN_IN] - first)):
                transposed[unit * LANES + lane] = column[(first + lane) * LANES]
        above, depth = at(work, layer[ERROR]), layer[FAN_OUT]
        add_product(
            at(errors, first), stride, above, layer[OUTPUT_STRIDE], 1, transposed, LANES, count, depth
        )
    for offset in range(0, count * stride, LANES):
        store(at(errors, offset), gate(load(at(work, layer[INPUT] + offset)), load(at(errors, offset))))


@inlined
def _add_gradient(target: Pointer, layer: Pointer, work: Pointer, count: int) -> None:
    for unit in range(0, layer[FAN_OUT], LANES):
        panel, errors = at(target, layer[WEIGHTS] + unit * layer[PANEL_ROWS]), at(work, layer[ERROR] + unit)
        inputs, rows = at(work, layer[INPUT]), layer[FAN_IN] + 1
        add_product(panel, LANES, inputs, 1, layer[INPUT_STRIDE], errors, layer[OUTPUT_STRIDE], rows, count)


@compiled
def backpropagate(
    models: Floats32,
    which: Ints,
    targets: Floats32,
    target_rows: Ints,
    samples: Ints,
    labels: Ints,
    gradient_scale: float,
    storage: int,
    data: Array,
    starts: Ints,
    mean_overlap: Floats32,
    mean: Floats32,
    pixel_scale: float,
    mean_square: float,
    layers: Ints,
    logit_floor: Floats32,
    scratch: Floats32,
    scratch_offsets: Array,
) -> Floats:
    """For each model and step in turn, add `gradient_scale` times its batch's gradient to its target row.

    A target may be the model itself, which makes this SGD. With a scale of 0 only the forward pass runs.
    `samples` and `labels` are (n or 1, steps, batch). Returns the last step's loss and accuracy, (2, n).
    """
    scores = np.zeros((2, len(which)))
    work, offsets, bounds = (
        pointer(scratch, np.float32),
        pointer(scratch_offsets, np.int32),
        np.zeros(CHUNK + 1, np.int64),
    )
    first, depth, batch, row_size = pointer(layers, np.int64), len(layers), samples.shape[2], models.shape[1]
    last, features, values = at(first, (depth - 1) * LAYER_FIELDS), first[FAN_IN], at(work, first[INPUT])
    means, scale, step = (
        pointer(mean, np.float32),
        np.float32(pixel_scale),
        np.float32(gradient_scale / batch),
    )
    for index in range(len(which)):
        target = at(pointer(targets, np.float32), target_rows[index] * row_size)
        for turn in range(samples.shape[1]):
            offset = (index % len(samples) * samples.shape[1] + turn) * batch
            if pointer(samples, np.int64)[offset] < 0:
                continue
            model = at(pointer(models, np.float32), which[index] * row_size)
            if batch > CHUNK and gradient_scale != 0:  # later chunks must see the model before the step
                for item in range(row_size):
                    work[item] = model[item]
                model = work
            total_loss, total_right = 0.0, 0
            for done in range(0, batch, CHUNK):
                count, chosen = min(CHUNK, batch - done), at(pointer(samples, np.int64), offset + done)
                for place in range(count):
                    sample, row = chosen[place], at(values, place * first[INPUT_STRIDE])
                    if storage == FLOATS:
                        _gather_dense(
                            at(pointer(data, np.float32), sample * features), scale, means, features, row
                        )
                    elif storage == PIXELS:
                        _gather_dense(
                            at(pointer(data, np.uint8), sample * features), scale, means, features, row
                        )
                    else:
                        lit, start = at(pointer(data, np.uint32), starts[sample]), bounds[place]
                        size = starts[sample + 1] - starts[sample]
                        stop = start + _gather_sparse(
                            lit, size, features, scale, at(offsets, start), at(values, start)
                        )
                        values[stop - 2], values[stop - 1] = mean_overlap[sample] - mean_square, -1.0
                        bounds[place + 1] = stop

                for level in range(depth):
                    layer = at(first, level * LAYER_FIELDS)
                    out, stride = at(work, layer[OUTPUT]), layer[OUTPUT_STRIDE]
                    for place in range((count + 3) // 4 * 4):  # padding classes start far below the real ones
                        for unit in range(0, stride, LANES):
                            floor = load(
                                at(pointer(logit_floor, np.float32), unit if level == depth - 1 else 0)
                            )
                            store(at(out, place * stride + unit), floor if level == depth - 1 else splat(0.0))
                    if level == 0 and storage == SPARSE:
                        for unit in range(0, layer[FAN_OUT], LANES):
                            panel = at(model, unit * layer[PANEL_ROWS])
                            for place in range(count):
                                sums = sparse_product(
                                    panel, offsets, values, bounds[place], bounds[place + 1]
                                )
                                store(
                                    at(out, place * stride + unit),
                                    load(at(out, place * stride + unit)) + sums,
                                )
                    else:
                        _forward(model, layer, work, count)
                    if level < depth - 1:
                        _rectify(layer, work, count)

                given = at(pointer(labels, np.int64), offset + done)
                loss, right = _score(at(work, last[OUTPUT]), at(work, last[ERROR]), last, given, count, step)
                total_loss, total_right = total_loss + loss, total_right + right
                if gradient_scale == 0:
                    continue

                for level in range(depth - 1, -1, -1):
                    layer = at(first, level * LAYER_FIELDS)
                    if level > 0:
                        _pass_error_back(model, layer, at(layer, -LAYER_FIELDS), work, count)
                    if level > 0 or storage != SPARSE:
                        _add_gradient(target, layer, work, count)
                        continue
                    for place in range(count):
                        stop = bounds[place + 1]
                        values[stop - 2], values[stop - 1] = -1.0, mean_overlap[chosen[place]]
                    for unit in range(
                        (layer[FAN_OUT] - 1) & -LANES, -1, -LANES
                    ):  # the last is still in cache
                        panel = at(target, unit * layer[PANEL_ROWS])
                        for place in range(count):
                            error = load(at(work, layer[ERROR] + place * layer[OUTPUT_STRIDE] + unit))
                            add_sparse_outer(panel, offsets, values, bounds[place], bounds[place + 1], error)
            scores[0, index], scores[1, index] = total_loss / batch, total_right / batch
    return scores


@compiled
def fold_mean(rows: Floats32, mean: Floats32, layers: Ints) -> None:
    """Turn a sparse first layer (see `sparse.py`) into its plain weights, with c and u cleared."""
    first, means = pointer(layers, np.int64), pointer(mean, np.float32)
    for row in range(len(rows)):
        for unit in range(0, first[FAN_OUT], LANES):
            panel = at(pointer(rows, np.float32), row * rows.shape[1] + unit * first[PANEL_ROWS])
            c = load(at(panel, (first[FAN_IN] + C_ROW) * LANES))
            for feature in range(first[FAN_IN]):
                add_scaled(at(panel, feature * LANES), splat(means[feature]), c)
            clear(at(panel, (first[FAN_IN] + C_ROW) * LANES), 2 * LANES)
