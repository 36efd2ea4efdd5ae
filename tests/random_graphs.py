"""Seeded random ONNX graphs, made of the forms that converters get wrong."""

import numpy as np
from onnx_models import Net


def _pick(net, *choices):
    return choices[net.rng.integers(len(choices))]


def _pair(net, low, high):
    return net.rng.integers(low, high + 1, 2).tolist()


def _convolution(net, x):
    _, channels, *size = net.shape(x)
    group = _pick(net, 1, 1, *(g for g in (2, 3, channels) if channels % g == 0))
    outputs = group * int(net.rng.integers(1, 3 if group > 3 else 6)) + (2 if group == 1 else 0)
    kernel, dilations = _pair(net, 1, 4), _pick(net, [1, 1], [1, 1], _pair(net, 1, 2))
    attrs = {"group": group, "dilations": dilations}
    attrs["strides"] = _pair(net, 1, 3) if min(size) > 7 else [1, 1]
    if dilations == [1, 1] and net.rng.random() < 0.3:
        attrs["auto_pad"] = _pick(net, "SAME_UPPER", "SAME_LOWER")
    else:
        short = [
            max(0, (k - 1) * d + 3 - n) for k, d, n in zip(kernel, dilations, size, strict=True)
        ]
        attrs["pads"] = [*np.add(_pair(net, 0, 1), short).tolist(), *_pair(net, 0, 2)]
    weight = net.weight(outputs, channels // group, *kernel)
    return net.Conv(x, weight, *_pick(net, [], [net.rng.normal(0, 0.1, outputs)]), **attrs)


def _transposed(net, x):
    _, channels, *size = net.shape(x)
    if max(size) > 16:
        return x
    group, strides, kernel = _pick(net, 1, 1, channels), _pair(net, 1, 2), _pair(net, 2, 4)
    weight = net.weight(channels, 1 if group > 1 else 4, *kernel)
    pads, extra = _pair(net, 0, 1) * 2, [int(net.rng.integers(s)) for s in strides]
    return net.ConvTranspose(
        x, weight, group=group, strides=strides, pads=pads, output_padding=extra
    )


def _pool(net, x):
    if min(net.shape(x)[2:]) < 6:
        return x
    attrs = {"kernel_shape": _pair(net, 2, 3), "strides": _pair(net, 1, 2)}
    attrs |= {"pads": _pair(net, 0, 1) * 2, "ceil_mode": _pick(net, 0, 1)}
    if net.rng.random() < 0.6:
        return net.MaxPool(x, dilations=_pick(net, [1, 1], [1, 1], [2, 1]), **attrs)
    # Before opset 19, ONNX Runtime counts what ceil_mode adds as padding. torch never does.
    include = _pick(net, 0, 1) if net.opset >= 19 or not attrs["ceil_mode"] else 0
    return net.AveragePool(x, count_include_pad=include, **attrs)


def _activation(net, x):
    slopes = net.rng.uniform(0.1, 0.4, (net.shape(x)[1], 1, 1))
    newer = [net.HardSwish] * (net.opset >= 14) + [net.Gelu, net.Mish] * (net.opset >= 20)
    return _pick(
        net,
        *(net.Relu, net.Tanh, net.Sigmoid, net.HardSigmoid, net.Elu, net.Softplus, *newer),
        lambda x: net.LeakyRelu(x, alpha=0.1),
        lambda x: net.Clip(x, 0.0, 6.0),
        lambda x: net.Clip(x, -0.5, 2.0),
        lambda x: net.PRelu(x, slopes),
        lambda x: net.Mul(x, net.Sigmoid(x)),
    )(x)


def _normalise(net, x):
    channels = net.shape(x)[1]
    gain, variance = net.rng.uniform(0.5, 1.5, (2, channels))
    shift, mean = net.rng.normal(0, 0.2, (2, channels))
    if net.opset < 17 or channels < 6 or net.rng.random() < 0.5:
        return net.BatchNormalization(x, gain, shift, mean, variance)
    last = net.LayerNormalization(net.Transpose(x, perm=[0, 2, 3, 1]), gain, shift)
    return net.Transpose(last, perm=[0, 3, 1, 2])


def _branch(net, x):
    other = _activation(net, net.conv(x, net.shape(x)[1], _pick(net, 1, 3)))
    if net.rng.random() < 0.4:
        return net.Concat(*_pick(net, (x, other), (other, x)), axis=_pick(net, 1, 1, 2, -1))
    return _pick(net, net.Add, net.Add, net.Sub, net.Mul, net.Max)(other, x)


def _gate(net, x):
    pooled = _pick(net, net.GlobalAveragePool, net.GlobalMaxPool)(x)
    return net.Mul(x, net.Sigmoid(net.conv(pooled, net.shape(x)[1], 1)))


def _rearrange(net, x):
    _, channels, rows, columns = net.shape(x)
    choice = net.rng.integers(4)
    if choice == 0 and channels % 2 == 0:  # ShuffleNet's
        x = net.Transpose(net.Reshape(x, [1, 2, -1, rows, columns]), perm=[0, 2, 1, 3, 4])
        return net.Reshape(x, [1, channels, rows, columns])
    if choice == 1:
        return net.Transpose(x, perm=[0, *(net.rng.permutation(3) + 1).tolist()])
    if choice == 2 and channels % 4 == 0 and rows < 16:
        return net.DepthToSpace(x, blocksize=2, mode=_pick(net, "DCR", "CRD"))
    return net.Reshape(x, [1, channels, columns, rows])


def _cut(net, x):
    axis = int(net.rng.integers(1, 4))
    if net.shape(x)[axis] < 6:
        pads = [0, 0, *_pair(net, 0, 1), 0, 0, *_pair(net, 0, 1)]
        return net.Pad(x, pads, mode=_pick(net, "constant", "edge"))
    bounds = _pick(net, (1, 100, 1), (0, -1, 2), (-1, -100, -1))
    return net.Slice(x, [bounds[0]], [bounds[1]], [axis], [bounds[2]])


def _resize(net, x):
    _, channels, rows, columns = net.shape(x)
    if max(rows, columns) > 14:
        return x
    sizes = [1, channels, *_pick(net, (2 * rows, 2 * columns), (rows + 3, columns + 2))]
    mode, coordinates = _pick(
        net, ("nearest", "asymmetric"), ("linear", "half_pixel"), ("linear", "align_corners")
    )
    unused = ["", ""] if net.opset >= 13 else [np.zeros(0), np.zeros(0)]
    attrs = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}
    return net.Resize(x, *unused, sizes, **attrs)


_STEPS = (_convolution, _convolution, _pool, _pool, _activation, _normalise, _branch, _gate)
_STEPS += (_rearrange, _cut, _resize, _transposed)


def random_graph(seed, path):
    rng = np.random.default_rng(seed)
    shape = (1, int(rng.choice([1, 3, 3])), *rng.integers(11, 24, 2).tolist())
    net = Net(shape, int(rng.choice([11, 13, 17, 19, 21])), seed)
    x = middle = net.conv("x", int(rng.integers(4, 9)))
    for step in range(6):
        x = _pick(net, *_STEPS)(net, x)
        middle = x if step == 2 else middle
    outputs = [_pick(net, lambda: x, lambda: net.dense(x, 9))()]
    if middle not in outputs and rng.random() < 0.3:
        outputs.append(middle)
    return net.save(path, *outputs)
