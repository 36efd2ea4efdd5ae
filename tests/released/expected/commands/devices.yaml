stored:
  line: devices --devices stored/devices.yaml --json
  status: 0
  prints:
  - <including>
  - name: jetson
    runtime: tensorrt
    precisions: [fp16, int8, fp32]
    description: <string>
    reason: null
    version: '10.3'
    device: null
    threads: null
    vnni: null
    host: null
  - name: intel
    runtime: openvino
    precisions: [int8, fp16, fp32]
    description: <string>
    reason: null
    version: null
    device: null
    threads: null
    vnni: null
    host: null
  - name: arm
    runtime: tflite
    precisions: [int8, fp32]
    description: <string>
    reason: null
    version: null
    device: null
    threads: null
    vnni: null
    host: null
  - name: onnx
    runtime: onnxruntime
    precisions: [fp32]
    description: <string>
    reason: null
    version: null
    device: null
    threads: null
    vnni: null
    host: null
  - name: jetson-nano
    runtime: tensorrt
    precisions: [fp16, fp32]
    description: <string>
    reason: <string>
    version: '8.2'
    device: null
    threads: null
    vnni: null
    host: null
  - name: jetson-tx2
    runtime: tensorrt
    precisions: [fp16, fp32]
    description: <string>
    reason: <string>
    version: '8.2'
    device: null
    threads: null
    vnni: null
    host: null
  - name: jetson-xavier-nx
    runtime: tensorrt
    precisions: [fp16, int8, fp32]
    description: <string>
    reason: null
    version: '8.5'
    device: null
    threads: null
    vnni: null
    host: null
  - name: jetson-orin-nano
    runtime: tensorrt
    precisions: [fp16, int8, fp32]
    description: <string>
    reason: null
    version: '10.3'
    device: null
    threads: null
    vnni: null
    host: null
  - name: jetson-thor
    runtime: tensorrt
    precisions: [fp16, int8, fp32]
    description: <string>
    reason: null
    version: '10.13'
    device: null
    threads: null
    vnni: null
    host: null
  - name: intel-avx2
    runtime: openvino
    precisions: [int8, fp16, fp32]
    description: <string>
    reason: null
    version: null
    device: null
    threads: null
    vnni: false
    host: null
  - name: intel-gpu
    runtime: openvino
    precisions: [fp16, int8, fp32]
    description: <string>
    reason: null
    version: null
    device: GPU
    threads: null
    vnni: null
    host: null
  - name: intel-npu
    runtime: openvino
    precisions: [int8, fp16]
    description: <string>
    reason: <string>
    version: null
    device: NPU
    threads: null
    vnni: null
    host: null
  - name: rpi4
    runtime: tflite
    precisions: [int8, fp32]
    description: <string>
    reason: null
    version: null
    device: null
    threads: 4
    vnni: null
    host: null
  - name: rpi5
    runtime: tflite
    precisions: [int8, fp32]
    description: <string>
    reason: null
    version: null
    device: null
    threads: 2
    vnni: null
    host: null
  - name: camera
    runtime: tflite
    precisions: [int8, fp32]
    description: A board that is reached over SSH
    reason: null
    version: null
    device: null
    threads: 1
    vnni: null
    host: pi@camera.invalid
  - name: panel
    runtime: openvino
    precisions: [fp32, int8]
    description: An entry with no base
    reason: its CPU has no fp16
    version: null
    device: CPU
    threads: 1
    vnni: false
    host: null
  - name: gate-camera
    runtime: tensorrt
    precisions: [int8]
    description: NVIDIA Jetson with JetPack 6.1 or 6.2
    reason: null
    version: '10.10'
    device: null
    threads: null
    vnni: null
    host: null
