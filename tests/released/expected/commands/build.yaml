copy:
  line: build stored/bundles/yolov1-jetson -o model.engine --json
  gpu: true
  status: 0
  prints: {engine: model.engine, gpu: <string>, tensorrt: 10.3.0}
  writes: {model.engine: <number>}
