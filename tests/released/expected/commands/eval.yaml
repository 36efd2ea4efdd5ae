classifier:
  line: eval stored/bundles/classifier-intel tints --split val --threads 1 --json
  status: 0
  prints: {images: 9, split: val, runtime: openvino, top1: 1.0, top5: 1.0}
detector:
  line: eval stored/bundles/yolov8-arm squares --json
  status: 0
  prints:
    images: 16
    split: null
    runtime: ai-edge-litert
    map: 1.0
    map_11_point: 1.0
    classes:
    - {label: red, objects: 16, ap: 1.0, ap_11_point: 1.0}
    - {label: green, objects: 16, ap: 1.0, ap_11_point: 1.0}
    - {label: blue, objects: 16, ap: 1.0, ap_11_point: 1.0}
