every-option:
  line: train lenet5 tints -o new.safetensors --split extra --weights stored/lenet5.safetensors
    --input-shape 1,1,32,32 --epochs 2 --batch-size 8 --learning-rate 0.001 --flip both --seed
    3 --device cpu --json
  slow: true
  status: 0
  prints:
    model: lenet5
    weights: new.safetensors
    labels: [blue, green, red]
    training_images: 15
    validation_images: 9
    top1: <number>
    settings: {epochs: 2, batch_size: 8, learning_rate: 0.001, flip: both, seed: 3}
    history:
    - {epoch: 1, loss: <number>, validation: <number>, seconds: <number>}
    - {epoch: 2, loss: <number>, validation: <number>, seconds: <number>}
  writes: {new.safetensors: <number>}
detector:
  line: train yolov1-resnet18 squares --output detector.safetensors --weights random --input-shape
    1,3,64,64 --epochs 1 --json
  slow: true
  status: 0
  prints:
    labels: [red, green, blue]
    map: <number>
