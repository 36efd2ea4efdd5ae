boards:
  line: doctor --devices stored/devices.yaml --host camera --host off.invalid --json
  status: 1
  prints:
    machines:
    - machine: {host: camera, name: <string>, cpu: <string>, arch: <string>, cores: <number>,
        board: <any>, system: <string>, python: <string>, l4t: <any>, vnni: <boolean>, emulated: <boolean>}
      runtimes:
      - <each>
      - runtime: <string>
        usable: <boolean>
        package: <any>
        version: <any>
        devices: [<each>, <string>]
        advice: <any>
      targets: [<each>, <string>]
    export: {torch: <string>, onnx: <string>, onnxscript: <string>}
    failures:
    - {host: off.invalid, subject: null, error: <string>}
