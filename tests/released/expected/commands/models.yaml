all:
  line: models --json
  slow: true
  status: 0
  prints:
  - <including>
  - name: alexnet
    idea: <string>
    parameters: 61100840
    macs: 714188480
    input_shape: [1, 3, 224, 224]
    weights: <string>
  - name: capsnet
    idea: <string>
    parameters: 6804224
    macs: 201609216
    input_shape: [1, 1, 28, 28]
    weights: <string>
  - name: capsnet-56
    idea: <string>
    parameters: 12112896
    macs: 2364456960
    input_shape: [1, 1, 56, 56]
    weights: <string>
  - name: googlenet
    idea: <string>
    parameters: 6624904
    macs: 1498376192
    input_shape: [1, 3, 224, 224]
    weights: <string>
  - name: lenet5
    idea: <string>
    parameters: 60000
    macs: 559680
    input_shape: [1, 1, 32, 32]
    weights: <string>
  - name: mixer-tiny
    idea: <string>
    parameters: 141642
    macs: 2410112
    input_shape: [1, 1, 28, 28]
    weights: <string>
  - name: mixer-s16
    idea: <string>
    parameters: 18528264
    macs: 3776958464
    input_shape: [1, 3, 224, 224]
    weights: <string>
  - name: mixer-b16
    idea: <string>
    parameters: 59880472
    macs: 12601767936
    input_shape: [1, 3, 224, 224]
    weights: <string>
  - name: mobilenetv2
    idea: <string>
    parameters: 3504872
    macs: 300774272
    input_shape: [1, 3, 224, 224]
    weights: <string>
  - name: resnet18
    idea: <string>
    parameters: 11689512
    macs: 1814073344
    input_shape: [1, 3, 224, 224]
    weights: <string>
  - name: resnet34
    idea: <string>
    parameters: 21797672
    macs: 3663761408
    input_shape: [1, 3, 224, 224]
    weights: <string>
  - name: resnet50
    idea: <string>
    parameters: 25557032
    macs: 4089184256
    input_shape: [1, 3, 224, 224]
    weights: <string>
  - name: resnet152
    idea: <string>
    parameters: 60192808
    macs: 11513626624
    input_shape: [1, 3, 224, 224]
    weights: <string>
  - name: seresnet50
    idea: <string>
    parameters: 28088024
    macs: 4091699200
    input_shape: [1, 3, 224, 224]
    weights: <string>
  - name: vgg16
    idea: <string>
    parameters: 138357544
    macs: 15470264320
    input_shape: [1, 3, 224, 224]
    weights: <string>
  - name: vgg19
    idea: <string>
    parameters: 143667240
    macs: 19632062464
    input_shape: [1, 3, 224, 224]
    weights: <string>
  - name: xception
    idea: <string>
    parameters: 22855952
    macs: 8357403496
    input_shape: [1, 3, 299, 299]
    weights: <string>
  - name: yolov1
    idea: <string>
    parameters: 271703550
    macs: 20285153280
    input_shape: [1, 3, 448, 448]
    weights: <string>
  - name: yolov1-darknet
    idea: <string>
    parameters: 197301875
    macs: 20210729728
    input_shape: [1, 3, 448, 448]
    weights: <string>
  - name: yolov1-tiny
    idea: <string>
    parameters: 27095374
    macs: 1608015360
    input_shape: [1, 3, 448, 448]
    weights: <string>
  - name: yolov1-resnet18
    idea: <string>
    parameters: 11939166
    macs: 3986022400
    input_shape: [1, 3, 320, 320]
    weights: <string>
