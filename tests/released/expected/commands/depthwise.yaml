own-model:
  line: depthwise separable.onnx --target onnx --devices stored/devices.yaml --host camera
    --host off.invalid --precision fp32 --threads 1 --duration 0.01 --input-shape 1,3,16,16
    -o a.json --output a.csv --json
  slow: true
  status: 1
  prints:
    format: 1
    kind: depthwise
    edgecnn: <string>
    created: <string>
    failures:
    - {host: off.invalid, subject: null, error: <string>}
    rows:
    - host: camera
      target: onnx
      layer: <string>
      count: 1
      channels_in: 4
      channels_out: 4
      height: 16
      width: 16
      kernel: [3, 3]
      stride: [1, 1]
      predicted: 2.769231
      measured: <any>
      interval: [<any>, <any>]
      verdict: <string>
      dense_ms: <number>
      separable_ms: <number>
      depthwise_time_share: <any>
      depthwise_mac_share: 0.6923077
    studies:
    - target: onnx
      machine: {host: camera, name: <string>, cpu: <string>, arch: <string>, cores: <number>,
        board: <any>, system: <string>, python: <string>, l4t: <any>, vnni: <boolean>, emulated: <boolean>}
      runtime: {name: <string>, version: <string>, device: <string>, precision: <string>,
        threads: <number>}
      whole:
        model: separable
        predicted: 1.534884
        measured: <any>
        interval: [<any>, <any>]
        verdict: <string>
        dense_ms: <number>
        separable_ms: <number>
      advice: <string>
      warnings: [<each>, <string>]
      conditions:
        governor: <any>
        power_mode: <any>
        readings:
        - <each>
        - {seconds: <number>, temperature_c: <any>, cpu_mhz: <any>, gpu_mhz: <any>, throttled: <any>}
  writes:
    a.json: <as printed>
    a.csv: [<including>, target, host, machine, hardware, runtime, version, device, precision,
      threads, layer, count, channels_in, channels_out, height, width, kernel, stride, predicted,
      verdict, dense_ms, separable_ms, depthwise_time_share, depthwise_mac_share, measured,
      measured_low, measured_high, governor, power_mode, cpu_clock, gpu_clock, temperature,
      throttled, warnings]
