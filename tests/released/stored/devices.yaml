format: 1
devices:
  camera:
    description: A board that is reached over SSH
    base: rpi4
    threads: 1
    host: pi@camera.invalid
  panel:
    description: An entry with no base
    runtime: openvino
    precisions: [fp32, int8]
    reason: its CPU has no fp16
    device: CPU
    threads: 1
    vnni: no
  Gate-Camera:
    BASE: jetson
    version: 10.10
    precisions: int8
  rpi5:
    threads: 2
