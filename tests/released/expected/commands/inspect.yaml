layers:
  line: inspect stored/bundles/yolov8-arm --layers --json
  status: 0
  prints: {bundle: stored/bundles/yolov8-arm, bytes: 4064}
