# The targets of `edgecnn export --target`. docs/targets.md explains each key.
# To add a board, put an entry in a devices.yaml of your own: it is read on top of this one.
format: 1
devices:
  jetson:
    description: NVIDIA Jetson with JetPack 6.1 or 6.2
    runtime: tensorrt
    version: 10.3
    precisions: [fp16, int8, fp32]
  intel:
    description: Intel CPU
    runtime: openvino
    precisions: [int8, fp16, fp32]
  arm:
    description: ARM CPU, 32 or 64 bits
    runtime: tflite
    precisions: [int8, fp32]
  onnx:
    description: Any CPU, through ONNX Runtime
    runtime: onnxruntime
    precisions: [fp32]

  jetson-nano:
    description: The original Jetson Nano, JetPack 4.6
    base: jetson
    version: 8.2
    precisions: [fp16, fp32]
    reason: its Maxwell GPU has no int8 arithmetic
  jetson-tx2:
    description: Jetson TX2, JetPack 4.6
    base: jetson-nano
    reason: TensorRT has no int8 kernels for its Pascal GPU
  jetson-xavier-nx:
    description: Jetson Xavier NX or AGX Xavier, JetPack 5.1
    base: jetson
    version: 8.5
  jetson-xavier-jp4:
    description: Jetson Xavier NX or AGX Xavier, JetPack 4.6
    base: jetson
    version: 8.2
  jetson-orin-jp5:
    description: Any Jetson Orin, JetPack 5.1 or 6.0
    base: jetson
    version: 8.5
  jetson-orin-nano:
    description: Jetson Orin Nano, JetPack 6.1 or 6.2
    base: jetson
  jetson-thor:
    description: Jetson Thor, JetPack 7.0
    base: jetson
    version: 10.13
  jetson-orin-dla:
    description: The DLA of a Jetson Orin NX or AGX Orin, JetPack 6.1 or 6.2
    base: jetson
    device: DLA
    precisions: [int8, fp16]
    reason: the DLA has no fp32 arithmetic
  jetson-xavier-dla:
    description: The DLA of a Jetson Xavier NX or AGX Xavier, JetPack 5.1
    base: jetson-orin-dla
    version: 8.5

  intel-avx2:
    description: x86 without VNNI, such as older Atom and Core CPUs
    base: intel
    vnni: false
  intel-gpu:
    description: Intel integrated or Arc GPU
    base: intel
    device: GPU
    precisions: [fp16, int8, fp32]
  intel-npu:
    description: Intel Core Ultra NPU
    base: intel
    device: NPU
    precisions: [int8, fp16]
    reason: the NPU has no fp32 arithmetic

  rpi4:
    description: Raspberry Pi 4
    base: arm
    threads: 4
  rpi5:
    description: Raspberry Pi 5
    base: arm
    threads: 4

  imx8mp:
    description: The NPU of an NXP i.MX 8M Plus, through its VX delegate
    base: arm
    device: NPU
    npu: vx
    delegate: libvx_delegate.so
    precisions: [int8]
    reason: the NPU is fast only at integers
  imx93:
    description: The Ethos-U65 of an NXP i.MX 93, through its delegate
    base: imx8mp
    npu: ethos-u65
    delegate: libethosu_delegate.so

  rk3588:
    description: The NPU of a Rockchip RK3588 or RK3588S
    runtime: rknn
    device: NPU
    npu: rk3588
    precisions: [int8, fp16]
    reason: the NPU has no fp32 arithmetic
  rk3576:
    description: The NPU of a Rockchip RK3576
    base: rk3588
    npu: rk3576
  rk3568:
    description: The NPU of a Rockchip RK3568
    base: rk3588
    npu: rk3568
  rk3566:
    description: The NPU of a Rockchip RK3566
    base: rk3588
    npu: rk3566

  cortex-m4:
    description: Arm Cortex-M4, with TFLite Micro
    runtime: tflite-micro
    precisions: [int8]
    reason: a microcontroller's fast kernels are all integer
    cpu: cortex-m4
  cortex-m7:
    description: Arm Cortex-M7, with TFLite Micro
    base: cortex-m4
    cpu: cortex-m7
  cortex-m33:
    description: Arm Cortex-M33, with TFLite Micro
    base: cortex-m4
    cpu: cortex-m33
  cortex-m55:
    description: Arm Cortex-M55, with TFLite Micro
    base: cortex-m4
    helium: true
    cpu: cortex-m55
  ethos-u55:
    description: Arm Ethos-U55 with 128 MACs, beside a Cortex-M
    base: cortex-m55
    device: NPU
    npu: ethos-u55-128
  c:
    description: Any CPU with a C99 compiler, such as an ESP32 or a RISC-V
    runtime: c
    precisions: [int8]
    reason: a microcontroller's fast kernels are all integer
  cortex-m0plus:
    description: Arm Cortex-M0+, as in the RP2040, compiled to C
    base: c
    cpu: cortex-m0plus

  # Each has less than its chip, to leave room for the program, its stack and a frame.
  nano-33-ble:
    description: Arduino Nano 33 BLE, of whose nRF52840's 256K and 1M the model gets a part
    base: cortex-m4
    ram: 160K
    flash: 700K
  stm32f746:
    description: STM32F746, of whose 320K and 1M the model gets a part
    base: cortex-m7
    ram: 240K
    flash: 800K
  stm32h743:
    description: STM32H743 or OpenMV H7, with the arena in its largest block of RAM
    base: cortex-m7
    ram: 512K
    flash: 1700K
  teensy-4:
    description: Teensy 4.0 or 4.1, with the arena in its second block of RAM
    base: cortex-m7
    ram: 496K
    flash: 1700K
