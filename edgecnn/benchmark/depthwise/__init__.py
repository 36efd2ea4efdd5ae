"""Whether depthwise separable convolutions pay on a device. docs/depthwise.md has the method."""
