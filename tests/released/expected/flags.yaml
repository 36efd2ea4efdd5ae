program:
- --version
- -h
- --help
commands:
  export:
  - --target VALUE
  - -o VALUE
  - --output VALUE
  - --weights VALUE
  - --precision VALUE
  - --calib VALUE
  - --calib-split VALUE
  - --effort VALUE
  - --eval VALUE
  - --split VALUE
  - --max-drop VALUE
  - --allow-float
  - --devices VALUE
  - --input-shape VALUE
  - --scale VALUE
  - --mean VALUE
  - --std VALUE
  - --bgr
  - --rgb
  - --resize VALUE
  - --crop-fraction VALUE
  - --interpolation VALUE
  - --labels VALUE
  - --head VALUE
  - --json
  - --verbose
  - -h
  - --help
  build:
  - -o VALUE
  - --output VALUE
  - --json
  - --verbose
  - -h
  - --help
  run:
  - --draw VALUE
  - --score VALUE
  - --iou VALUE
  - --threads VALUE
  - --host VALUE
  - --devices VALUE
  - --json
  - --verbose
  - -h
  - --help
  eval:
  - --split VALUE
  - --threads VALUE
  - --host VALUE
  - --devices VALUE
  - --json
  - --verbose
  - -h
  - --help
  bench:
  - --host VALUE
  - --devices VALUE
  - --threads VALUE
  - --duration VALUE
  - --budget VALUE
  - --layers
  - -o VALUE
  - --output VALUE
  - --json
  - --verbose
  - -h
  - --help
  depthwise:
  - --target VALUE
  - --host VALUE
  - --devices VALUE
  - --precision VALUE
  - --threads VALUE
  - --duration VALUE
  - --input-shape VALUE
  - -o VALUE
  - --output VALUE
  - --json
  - --verbose
  - -h
  - --help
  train:
  - -o VALUE
  - --output VALUE
  - --split VALUE
  - --weights VALUE
  - --resume
  - --input-shape VALUE
  - --epochs VALUE
  - --batch-size VALUE
  - --learning-rate VALUE
  - --flip VALUE
  - --seed VALUE
  - --device VALUE
  - --json
  - --verbose
  - -h
  - --help
  report:
  - -o VALUE
  - --output VALUE
  - --json
  - --verbose
  - -h
  - --help
  inspect:
  - --layers
  - --json
  - --verbose
  - -h
  - --help
  models:
  - --json
  - --verbose
  - -h
  - --help
  devices:
  - --devices VALUE
  - --json
  - --verbose
  - -h
  - --help
  doctor:
  - --host VALUE
  - --devices VALUE
  - --json
  - --verbose
  - -h
  - --help
