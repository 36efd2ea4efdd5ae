defaults:
  line: export classifier.onnx --target arm --calib tints --json
  status: 0
  prints:
    bundle: classifier-arm
    bytes: <number>
    format: 1
    model: classifier
    target: {name: arm, runtime: tflite, version: null, device: null, threads: null}
    precision: int8
    weights: {source: classifier.onnx, sha256: <string>, warning: <any>}
    preprocessing:
      height: 16
      width: 16
      channels: 3
      resize: stretch
      crop_fraction: 1.0
      interpolation: bilinear
      bgr: false
      scale: 0.003921569
      mean: [0.485, 0.456, 0.406]
      std: [0.229, 0.224, 0.225]
      pad_value: 114
    head:
      kind: classifier
      classes: 3
      softmax: true
      grid: []
      boxes: 0
    input:
      name: <string>
      shape: [1, 3, 16, 16]
      dtype: int8
      channels_last: true
      scale: <number>
      zero_point: <number>
      field_axis: <number>
      fields: [<each>, <any>]
    outputs:
    - name: <string>
      shape: [1, 3]
      dtype: int8
      channels_last: false
      scale: <number>
      zero_point: <number>
      field_axis: <number>
      fields: [<each>, <any>]
    assumed: [resize, interpolation, bgr, scale, mean, std, head]
    fp32_layers: [<each>, <string>]
    trtexec: <any>
    calibration:
      images: <number>
      generated: false
      sha256: <string>
      effort: default
      mixed_precision: <any>
      errors:
      - <each>
      - {layer: <string>, weights: <number>, activations: <number>}
    verification:
      runtime: <string>
      images: <number>
      generated: <boolean>
      outputs:
      - <each>
      - {name: <string>, snr_db: <number>, simulated_snr_db: <number>, max_error: <number>}
      top1_agreement: <number>
      detection_agreement: <any>
      accuracy: <any>
      warnings: [<each>, <string>]
    tools: {edgecnn: <string>, torch: <string>, onnx: <string>, onnxruntime: <string>, openvino: <string>,
      ai-edge-litert: <string>}
    files: {model.h: <string>, model.tflite: <string>, reference_input.bin: <string>, reference_output_0.bin: <string>}
    operators:
    - <each>
    - {name: <string>, precision: <string>, count: <number>}
    layers:
    - <each>
    - {name: <string>, kind: <string>, macs: <number>}
    labels: null
  writes:
    classifier-arm/manifest.json: <as printed>
    classifier-arm/model.h: [<including>, MODEL_NAME, MODEL_RUNTIME, MODEL_DEVICE, MODEL_PRECISION,
      MODEL_FILE, MODEL_OUTPUTS, MODEL_INPUT_WIDTH, MODEL_INPUT_HEIGHT, MODEL_INPUT_CHANNELS,
      model_input_value, MODEL_INPUT_NAME, MODEL_INPUT_RANK, MODEL_INPUT_SHAPE, MODEL_INPUT_TYPE,
      MODEL_INPUT_COUNT, MODEL_INPUT_BYTES, MODEL_INPUT_ZERO_POINT, model_input, model_output_0_value,
      MODEL_OUTPUT_0_NAME, MODEL_OUTPUT_0_RANK, MODEL_OUTPUT_0_SHAPE, MODEL_OUTPUT_0_TYPE,
      MODEL_OUTPUT_0_COUNT, MODEL_OUTPUT_0_BYTES, MODEL_OUTPUT_0_ZERO_POINT, MODEL_OUTPUT_0_FIELD_AXIS,
      MODEL_OUTPUT_0_FIELD_COUNT, MODEL_OUTPUT_0_FIELDS, MODEL_IS_CLASSIFIER, MODEL_IS_DETECTOR,
      model_output, MODEL_CLASSES, model_labels]
every-option:
  line: export dynamic.onnx --target panel -o out --precision int8 --calib tints --calib-split
    extra --effort fast --eval tints --split val --max-drop 100 --allow-float --devices stored/devices.yaml
    --input-shape 1,3,12,20 --scale 1 --mean 100,110,120 --std 50 --bgr --resize crop --crop-fraction
    0.875 --interpolation bicubic --labels labels.txt --head classifier --verbose --json
  status: 0
  prints:
    bundle: out
    bytes: <number>
    format: 1
    model: dynamic
    target: {name: panel, runtime: openvino, version: null, device: CPU, threads: 1}
    precision: int8
    weights: {source: dynamic.onnx, sha256: <string>, warning: <any>}
    preprocessing:
      height: 12
      width: 20
      channels: 3
      resize: crop
      crop_fraction: 0.875
      interpolation: bicubic
      bgr: true
      scale: 1.0
      mean: [100.0, 110.0, 120.0]
      std: [50.0, 50.0, 50.0]
      pad_value: 114
    head:
      kind: classifier
      classes: 3
      softmax: true
      grid: []
      boxes: 0
    input:
      name: <string>
      shape: [1, 3, 12, 20]
      dtype: float32
      channels_last: false
      scale: <any>
      zero_point: <number>
      field_axis: <number>
      fields: [<each>, <any>]
    outputs:
    - name: <string>
      shape: [1, 3]
      dtype: float32
      channels_last: false
      scale: <any>
      zero_point: <number>
      field_axis: <number>
      fields: [<each>, <any>]
    assumed: []
    fp32_layers: [<each>, <string>]
    trtexec: <any>
    calibration:
      images: <number>
      generated: false
      sha256: <string>
      effort: fast
      mixed_precision: <any>
      errors:
      - <each>
      - {layer: <string>, weights: <number>, activations: <number>}
    verification:
      runtime: <string>
      images: <number>
      generated: <boolean>
      outputs:
      - <each>
      - {name: <string>, snr_db: <number>, simulated_snr_db: <number>, max_error: <number>}
      top1_agreement: <number>
      detection_agreement: <any>
      accuracy: {metric: top1, images: 9, source: <number>, exported: <number>}
      warnings: [<each>, <string>]
    tools: {edgecnn: <string>, torch: <string>, onnx: <string>, onnxruntime: <string>, openvino: <string>,
      ai-edge-litert: <string>}
    files: {model.bin: <string>, model.h: <string>, model.xml: <string>, reference_input.bin: <string>,
      reference_output_0.bin: <string>}
    operators:
    - <each>
    - {name: <string>, precision: <string>, count: <number>}
    layers:
    - <each>
    - {name: <string>, kind: <string>, macs: <number>}
    labels: [red, green, blue]
  writes: {out/manifest.json: <as printed>}
mixed-precision:
  line: export fragile.onnx --target rpi4 --calib tints --eval tints --max-drop 5 --allow-float
    --labels labels.txt --std 1 --effort fast --json
  status: 0
  prints:
    bundle: fragile-rpi4
    target: {name: rpi4, runtime: tflite, version: null, device: null, threads: 4}
    calibration:
      images: <number>
      generated: false
      sha256: <string>
      effort: fast
      mixed_precision:
        layers: [<each>, <string>]
        mac_share: <number>
        int8_score: <number>
        latency_ratio: <number>
        timed_on: <string>
      errors:
      - <each>
      - {layer: <string>, weights: <number>, activations: <number>}
yolov8:
  line: export yolov8.onnx --target arm --head yolov8 --calib squares --eval squares --labels
    labels.txt --effort fast --json
  status: 0
  prints:
    bundle: yolov8-arm
    model: yolov8
    target: {name: arm, runtime: tflite, version: null, device: null, threads: null}
    precision: int8
    preprocessing:
      height: 16
      width: 16
      channels: 3
      resize: letterbox
      crop_fraction: 1.0
      interpolation: opencv-linear
      bgr: false
      scale: 0.003921569
      mean: [0.0, 0.0, 0.0]
      std: [1.0, 1.0, 1.0]
      pad_value: 114
    head:
      kind: yolov8
      classes: 3
      softmax: false
      grid: []
      boxes: 0
    outputs:
    - name: <string>
      shape: [1, 7, 16]
      dtype: int8
      channels_last: false
      scale: <number>
      zero_point: <number>
      field_axis: <number>
      fields:
      - <each>
      - {start: <number>, stop: <number>, gain: <number>}
    assumed: [bgr, scale, mean, std]
    verification:
      runtime: <string>
      images: <number>
      generated: <boolean>
      outputs:
      - <each>
      - {name: <string>, snr_db: <number>, simulated_snr_db: <number>, max_error: <number>}
      top1_agreement: <any>
      detection_agreement: <number>
      accuracy: {metric: map, images: 16, source: <number>, exported: <number>}
      warnings: [<each>, <string>]
    files: {model.h: <string>, model.tflite: <string>, reference_input.bin: <string>, reference_output_0.bin: <string>}
    labels: [red, green, blue]
  writes:
    yolov8-arm/model.h: [<including>, MODEL_NAME, MODEL_RUNTIME, MODEL_DEVICE, MODEL_PRECISION,
      MODEL_FILE, MODEL_OUTPUTS, MODEL_INPUT_WIDTH, MODEL_INPUT_HEIGHT, MODEL_INPUT_CHANNELS,
      model_input_value, MODEL_INPUT_NAME, MODEL_INPUT_RANK, MODEL_INPUT_SHAPE, MODEL_INPUT_TYPE,
      MODEL_INPUT_COUNT, MODEL_INPUT_BYTES, MODEL_INPUT_ZERO_POINT, model_input, model_output_0_value,
      MODEL_OUTPUT_0_NAME, MODEL_OUTPUT_0_RANK, MODEL_OUTPUT_0_SHAPE, MODEL_OUTPUT_0_TYPE,
      MODEL_OUTPUT_0_COUNT, MODEL_OUTPUT_0_BYTES, MODEL_OUTPUT_0_ZERO_POINT, MODEL_OUTPUT_0_FIELD_AXIS,
      MODEL_OUTPUT_0_FIELD_COUNT, MODEL_OUTPUT_0_FIELDS, MODEL_IS_CLASSIFIER, MODEL_IS_DETECTOR,
      model_output, model_detect_options, MODEL_CLASSES, model_labels]
yolov1:
  line: export yolov1.onnx --target jetson --precision fp32 --head yolov1 --calib squares
    --labels labels.txt --scale 1/255 --rgb --resize letterbox --interpolation darknet --json
  status: 0
  prints:
    bundle: yolov1-jetson-fp32
    model: yolov1
    target: {name: jetson, runtime: tensorrt, version: '10.3', device: null, threads: null}
    precision: fp32
    preprocessing:
      height: 16
      width: 16
      channels: 3
      resize: letterbox
      crop_fraction: 1.0
      interpolation: darknet
      bgr: false
      scale: 0.003921569
      mean: [0.0, 0.0, 0.0]
      std: [1.0, 1.0, 1.0]
      pad_value: 114
    head:
      kind: yolov1
      classes: 3
      softmax: false
      grid: [4, 4]
      boxes: 1
    assumed: [mean, std]
    fp32_layers: [<each>, <string>]
    trtexec: <string>
    files: {model.h: <string>, model.onnx: <string>, reference_input.bin: <string>, reference_output_0.bin: <string>}
    labels: [red, green, blue]
raw:
  line: export raw.onnx --target onnx --output out --head raw --json
  status: 0
  prints:
    bundle: out
    model: raw
    target: {name: onnx, runtime: onnxruntime, version: null, device: null, threads: null}
    precision: fp32
    preprocessing:
      height: 16
      width: 16
      channels: 3
      resize: stretch
      crop_fraction: 1.0
      interpolation: bilinear
      bgr: false
      scale: 0.003921569
      mean: [0.0, 0.0, 0.0]
      std: [1.0, 1.0, 1.0]
      pad_value: 114
    head:
      kind: raw
      classes: 0
      softmax: false
      grid: []
      boxes: 0
    outputs:
    - name: <string>
      shape: [1, 3, 2, 2]
      dtype: float32
      channels_last: false
      scale: <any>
      zero_point: <number>
      field_axis: <number>
      fields: [<each>, <any>]
    - name: <string>
      shape: [1, 3]
      dtype: float32
      channels_last: false
      scale: <any>
      zero_point: <number>
      field_axis: <number>
      fields: [<each>, <any>]
    assumed: [resize, interpolation, bgr, scale, mean, std]
    files: {model.h: <string>, model.onnx: <string>, reference_input.bin: <string>, reference_output_0.bin: <string>,
      reference_output_1.bin: <string>}
    labels: null
  writes:
    out/model.h: [<including>, MODEL_NAME, MODEL_RUNTIME, MODEL_DEVICE, MODEL_PRECISION, MODEL_FILE,
      MODEL_OUTPUTS, MODEL_INPUT_WIDTH, MODEL_INPUT_HEIGHT, MODEL_INPUT_CHANNELS, model_input_value,
      MODEL_INPUT_NAME, MODEL_INPUT_RANK, MODEL_INPUT_SHAPE, MODEL_INPUT_TYPE, MODEL_INPUT_COUNT,
      MODEL_INPUT_BYTES, MODEL_INPUT_ZERO_POINT, model_input, model_output_0_value, MODEL_OUTPUT_0_NAME,
      MODEL_OUTPUT_0_RANK, MODEL_OUTPUT_0_SHAPE, MODEL_OUTPUT_0_TYPE, MODEL_OUTPUT_0_COUNT,
      MODEL_OUTPUT_0_BYTES, MODEL_OUTPUT_0_ZERO_POINT, MODEL_OUTPUT_0_FIELD_AXIS, MODEL_OUTPUT_0_FIELD_COUNT,
      MODEL_OUTPUT_0_FIELDS, model_output_1_value, MODEL_OUTPUT_1_NAME, MODEL_OUTPUT_1_RANK,
      MODEL_OUTPUT_1_SHAPE, MODEL_OUTPUT_1_TYPE, MODEL_OUTPUT_1_COUNT, MODEL_OUTPUT_1_BYTES,
      MODEL_OUTPUT_1_ZERO_POINT, MODEL_OUTPUT_1_FIELD_AXIS, MODEL_OUTPUT_1_FIELD_COUNT, MODEL_OUTPUT_1_FIELDS,
      MODEL_IS_CLASSIFIER, MODEL_IS_DETECTOR]
trained-weights:
  line: export lenet5 --weights stored/lenet5.safetensors --target onnx --json
  slow: true
  status: 0
  prints:
    bundle: lenet5-onnx
    model: lenet5
    target: {name: onnx, runtime: onnxruntime, version: null, device: null, threads: null}
    precision: fp32
    weights: {source: lenet5.safetensors, sha256: <string>, warning: <any>}
    preprocessing:
      height: 32
      width: 32
      channels: 1
      resize: stretch
      crop_fraction: 1.0
      interpolation: bilinear
      bgr: false
      scale: 0.003921569
      mean: [0.07843137]
      std: [0.7843137]
      pad_value: 114
    head:
      kind: classifier
      classes: 3
      softmax: true
      grid: []
      boxes: 0
    assumed: []
    files: {model.h: <string>, model.onnx: <string>, reference_input.bin: <string>, reference_output_0.bin: <string>}
    labels: [blue, green, red]
