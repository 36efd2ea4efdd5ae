two-bundles:
  line: bench stored/bundles/classifier-intel stored/bundles/classifier-intel --devices stored/devices.yaml
    --host camera --host off.invalid --threads 1 --duration 0.01 --layers -o a.json --output
    a.csv --json
  status: 1
  prints:
    format: 1
    kind: bench
    edgecnn: <string>
    created: <string>
    failures:
    - {host: off.invalid, subject: null, error: <string>}
    results:
    - bundle: stored/bundles/classifier-intel
      model: classifier
      target: panel
      sha256: 6c326eaba026df0655f73592851046212717676948eba149e8bebdf2cf4f9833
      machine: {host: camera, name: <string>, cpu: <string>, arch: <string>, cores: <number>,
        board: <any>, system: <string>, python: <string>, l4t: <any>, vnni: <boolean>, emulated: <boolean>}
      runtime: {name: openvino, version: <string>, device: <string>, precision: <string>,
        threads: 1}
      p50_ms: <number>
      p50_interval: [<any>, <any>]
      p90_ms: <number>
      p90_interval: [<any>, <any>]
      p99_ms: <number>
      p99_interval: [<any>, <any>]
      load_ms: <number>
      first_ms: <number>
      warm_up_calls: <number>
      peak_memory_bytes: <any>
      reference_snr_db: <number>
      includes: <string>
      accuracy: {metric: top1, images: 12, source: 1.0, exported: 1.0}
      comparison: <any>
      layers:
      - <each>
      - {name: <string>, kind: <string>, ms: <number>, macs: <any>}
      warnings: [<each>, <string>]
      conditions:
        governor: <any>
        power_mode: <any>
        readings:
        - <each>
        - {seconds: <number>, temperature_c: <any>, cpu_mhz: <any>, gpu_mhz: <any>, throttled: <any>}
      rounds: [<each>, <number>]
      samples_ms: [<each>, <number>]
    - bundle: stored/bundles/classifier-intel
      model: classifier
      target: panel
      sha256: 6c326eaba026df0655f73592851046212717676948eba149e8bebdf2cf4f9833
      machine: {host: camera, name: <string>, cpu: <string>, arch: <string>, cores: <number>,
        board: <any>, system: <string>, python: <string>, l4t: <any>, vnni: <boolean>, emulated: <boolean>}
      runtime: {name: openvino, version: <string>, device: <string>, precision: <string>,
        threads: 1}
      p50_ms: <number>
      p50_interval: [<any>, <any>]
      p90_ms: <number>
      p90_interval: [<any>, <any>]
      p99_ms: <number>
      p99_interval: [<any>, <any>]
      load_ms: <number>
      first_ms: <number>
      warm_up_calls: <number>
      peak_memory_bytes: <any>
      reference_snr_db: <number>
      includes: <string>
      accuracy: {metric: top1, images: 12, source: 1.0, exported: 1.0}
      comparison:
        baseline: stored/bundles/classifier-intel
        ratio: <number>
        interval: [<any>, <any>]
        verdict: <string>
      layers:
      - <each>
      - {name: <string>, kind: <string>, ms: <number>, macs: <any>}
      warnings: [<each>, <string>]
      conditions:
        governor: <any>
        power_mode: <any>
        readings:
        - <each>
        - {seconds: <number>, temperature_c: <any>, cpu_mhz: <any>, gpu_mhz: <any>, throttled: <any>}
      rounds: [<each>, <number>]
      samples_ms: [<each>, <number>]
  writes:
    a.json: <as printed>
    a.csv: [<including>, bundle, model, target, host, machine, hardware, runtime, version,
      device, precision, threads, p50_ms, p50_ms_low, p50_ms_high, p90_ms, p90_ms_low, p90_ms_high,
      p99_ms, p99_ms_low, p99_ms_high, calls, load_ms, first_ms, peak_memory_bytes, reference_snr_db,
      metric, accuracy, baseline, ratio, verdict, governor, power_mode, cpu_clock, gpu_clock,
      temperature, throttled, warnings]
over-budget:
  line: bench stored/bundles/raw-arm --duration 0.01 --budget 1e-9 --json
  status: 1
  prints:
    kind: bench
    failures: []
