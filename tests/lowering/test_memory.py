"""Order, the memory plan, wider kernels and patches, in TFLite Micro's own interpreter."""

import os

import numpy as np
import pytest
from onnx_models import Net
from programs import in_tflite_micro, lowered

from edgecnn.lowering import patches
from edgecnn.lowering.memory import MemoryPlan, reordered


def random_net(seed):
    rng = np.random.default_rng(seed)
    net = Net((1, 3, *rng.integers(40, 56, 2).tolist()), seed=seed)
    x = net.conv("x", 4)
    for _ in range(4):
        kernel, stride = int(rng.choice([1, 2, 3, 5])), int(rng.choice([1, 1, 2]))
        window = {"strides": [stride] * 2, "pads": rng.integers(0, kernel // 2 + 1, 4).tolist()}
        match rng.integers(6):
            case 0:
                x = net.conv(x, 4, kernel, **window)
            case 1:
                x = net.conv(x, 4, kernel, group=4, **window)
            case 2:
                x = net.MaxPool(net.Relu(x), kernel_shape=[kernel] * 2, **window)
            case 3:
                x = net.Add(
                    x, net.conv(net.Mul(x, net.Sigmoid(x)), 4, dilations=[2, 2], pads=[2] * 4)
                )
            case 4:
                parts = net.Tanh(net.conv(x, 2, 5)), net.conv(net.conv(x, 6, 1), 2)
                x = net.Concat(*parts, axis=1)
            case 5:
                x = net.Sub(net.Reshape(net.Flatten(x), net.shape(x)), net.HardSwish(x))
    return lowered(net, net.conv(x, 3, 1))


def planned(program, concats=True):
    return in_tflite_micro(program, MemoryPlan(program, concats).offsets()[0])[0]


@pytest.mark.parametrize("seed", range(int(os.environ.get("EDGECNN_TEST_GRAPHS", 10))))
def test_no_order_plan_widening_or_patch_changes_a_bit(seed):
    plain = random_net(seed)
    [expected] = in_tflite_micro(plain)
    assert len(np.unique(expected)) > 10
    for program in (reordered(plain), patches.widened(reordered(plain), 0)):
        assert np.array_equal(planned(program), expected)
        cuts = list(patches.cuts(program))
        for cut, count, concats in ((cuts[len(cuts) // 2], 3, False), (cuts[-1], 2, True)):
            patched = patches.in_patches(program, cut, count)
            assert np.array_equal(planned(patched, concats), expected)


def test_a_feature_map_is_padded_in_place_even_behind_an_activation():
    net = Net((1, 3, 32, 32))
    x = net.conv(net.HardSwish(net.conv("x", 64, 1)), 64, strides=[2, 2], group=64)
    program = lowered(net, x)
    assert MemoryPlan(program).offsets()[1] == 64 * (34 * 34 + 16 * 16)
    assert np.array_equal(planned(program), in_tflite_micro(program)[0])


def test_padding_in_place_spares_a_view_that_outlives_it():
    net = Net((1, 3, 8, 8))
    x = net.conv("x", 4, 1)
    view = net.Reshape(x, [1, 4, 4, 16])
    late = net.Reshape(net.conv(x, 16, strides=[2, 2]), [1, 4, 4, 16])
    program = lowered(net, net.Add(view, late))
    assert np.array_equal(planned(program), in_tflite_micro(program)[0])


def test_branches_run_in_the_order_that_needs_least():
    net = Net((1, 3, 16, 16))
    wide = [net.conv("x", 64, 1) for _ in range(4)]
    program = lowered(net, net.Concat(*(net.conv(x, 1) for x in wide), axis=1))
    assert max(MemoryPlan(program).profile) > 4 * 64 * 256
    assert MemoryPlan(reordered(program)).offsets()[1] <= (64 + 3 + 4) * 256
