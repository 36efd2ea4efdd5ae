classifier-intel:
  line: run stored/bundles/classifier-intel scene.png --json
  tolerance: 0.05
  status: 0
  prints:
  - image: scene.png
    predictions:
    - {index: 0, label: red, score: 0.6882715}
    - {index: 2, label: blue, score: 0.228155}
    - {index: 1, label: green, score: 0.08357348}
darknet-onnx:
  line: run stored/bundles/darknet-onnx scene.png --json
  tolerance: 0.0001
  status: 0
  prints:
  - image: scene.png
    detections:
    - box: [16.0, 0.0, 32.0, 8.0]
      index: 0
      label: red
      score: 0.9209772
    - box: [16.0, 8.0, 32.0, 16.0]
      index: 0
      label: red
      score: 0.7353964
    - box: [32.0, 16.0, 48.0, 24.0]
      index: 2
      label: blue
      score: 0.6256276
    - box: [32.0, 24.0, 48.0, 32.0]
      index: 2
      label: blue
      score: 0.4138704
mixed-arm:
  line: run stored/bundles/mixed-arm scene.png --json
  tolerance: 0.05
  status: 0
  prints:
  - image: scene.png
    predictions:
    - {index: 0, label: red, score: 0.462235}
    - {index: 2, label: blue, score: 0.3157814}
    - {index: 1, label: green, score: 0.2219836}
raw-arm:
  line: run stored/bundles/raw-arm scene.png --json
  tolerance: 0.05
  status: 0
  prints:
  - image: scene.png
    outputs:
    - name: Conv0_0
      shape: [1, 3, 2, 2]
      values:
      - - - [0.57135, 0.006078192]
          - [0.1519548, -0.3343005]
        - - [-0.57135, -0.01823458]
          - [-0.1701894, -0.3343005]
        - - [-0.57135, -0.006078192]
          - [-0.1519548, 0.3343005]
    - name: Gemm4_0
      shape: [1, 3]
      values:
      - [0.1809876, -0.5524884, -0.2000389]
raw-onnx:
  line: run stored/bundles/raw-onnx scene.png --json
  tolerance: 0.0001
  status: 0
  prints:
  - image: scene.png
    outputs:
    - name: Conv0_0
      shape: [1, 3, 2, 2]
      values:
      - - - [-0.5931374, 0.0]
          - [-0.1568628, 0.3529412]
        - - [-0.5931374, 0.0]
          - [-0.1568628, -0.3529412]
        - - [0.5931374, 0.0]
          - [0.1568628, -0.3529412]
    - name: Gemm4_0
      shape: [1, 3]
      values:
      - [-0.1985294, -0.5514706, 0.1985294]
yolov1-jetson:
  line: run stored/bundles/yolov1-jetson scene.png --json
  tolerance: 0.05
  status: 0
  prints:
  - image: scene.png
    detections:
    - box: [16.0, 0.0, 32.0, 8.0]
      index: 0
      label: red
      score: 0.9330287
    - box: [16.0, 8.0, 32.0, 16.0]
      index: 0
      label: red
      score: 0.8040471
    - box: [32.0, 16.0, 48.0, 24.0]
      index: 2
      label: blue
      score: 0.7428041
    - box: [32.0, 24.0, 48.0, 32.0]
      index: 2
      label: blue
      score: 0.4797373
yolov8-arm:
  line: run stored/bundles/yolov8-arm scene.png --json
  tolerance: 0.05
  status: 0
  prints:
  - image: scene.png
    detections:
    - box: [15.92157, 0.0, 31.95294, 15.95294]
      index: 0
      label: red
      score: 0.9450981
    - box: [31.95295, 15.95295, 47.98432, 31.98432]
      index: 2
      label: blue
      score: 0.654902
limits:
  line: run stored/bundles/yolov1-jetson scene.png --score 0.77 --iou 0 --threads 1 --json
  tolerance: 0.05
  status: 0
  prints:
  - image: scene.png
    detections:
    - box: [16.0, 0.0, 32.0, 8.0]
      index: 0
      label: red
      score: 0.9330287
    - box: [16.0, 8.0, 32.0, 16.0]
      index: 0
      label: red
      score: 0.8040471
drawn-and-unreadable:
  line: run stored/bundles/classifier-intel scene.png broken.png --draw drawn --json
  status: 1
  prints:
  - image: scene.png
    predictions:
    - <each>
    - {index: <number>, label: <string>, score: <number>}
    drawing: drawn/scene-drawn.png
  - {image: broken.png, error: <string>}
  writes: {drawn/scene-drawn.png: <number>}
on-a-board:
  line: run stored/bundles/darknet-onnx scene.png --devices stored/devices.yaml --host camera
    --json
  tolerance: 0.0001
  status: 0
  prints:
  - image: scene.png
    detections:
    - box: [16.0, 0.0, 32.0, 8.0]
      index: 0
      label: red
      score: 0.9209772
    - box: [16.0, 8.0, 32.0, 16.0]
      index: 0
      label: red
      score: 0.7353964
    - box: [32.0, 16.0, 48.0, 24.0]
      index: 2
      label: blue
      score: 0.6256276
    - box: [32.0, 24.0, 48.0, 32.0]
      index: 2
      label: blue
      score: 0.4138704
