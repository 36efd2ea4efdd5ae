"--version": 0
"-h": 0
"absent": 2
"devices": 0
"devices --absent": 2
"devices --devices labels.txt": 1
"devices --devices absent.yaml": 2
"export classifier.onnx": 2
"export classifier.onnx --target absent": 2
"export absent.onnx --target onnx": 2
"export classifier.onnx --target arm --precision fp16": 2
"export classifier.onnx --target arm --max-drop 1": 2
"export classifier.onnx --target onnx --head yolov8": 1
"export fragile.onnx --target arm --calib tints --eval tints --max-drop 5 --labels labels.txt --std 1 --effort fast": 1
"build stored/bundles/raw-onnx": 2
"run stored/bundles/yolov8-arm scene.png": 0
"run stored/bundles/net-arm tints/val/red": 0
"run absent scene.png": 2
"run tints scene.png": 1
"run stored/bundles/raw-onnx absent.png": 2
"run stored/bundles/raw-onnx broken.png": 1
"run stored/bundles/yolov8-arm scene.png --iou 2": 2
"run stored/bundles/raw-onnx scene.png --draw drawn": 2
"eval stored/bundles/yolov8-arm squares": 0
"eval stored/bundles/yolov8-arm absent": 2
"eval stored/bundles/yolov8-arm squares --host off.invalid": 1
"bench stored/bundles/raw-arm --threads 1,2 --duration 0.01 --budget 1000": 0
"bench stored/bundles/raw-arm --duration 0": 2
"bench stored/bundles/raw-arm -o a.txt": 2
"bench stored/bundles/raw-arm --host off.invalid": 1
"depthwise": 2
"depthwise --target absent": 2
"train lenet5 tints": 2
"train absent tints -o a.safetensors": 2
"train lenet5 tints --output a.safetensors --resume": 1
"report labels.txt": 1
"report absent.json": 2
"report stored/results/bench.json --output a.txt": 2
"inspect stored/bundles/mixed-arm": 0
"inspect stored/bundles/mixed-arm --layers": 0
"inspect tints": 1
"inspect absent": 2
"doctor --host off.invalid": 1
