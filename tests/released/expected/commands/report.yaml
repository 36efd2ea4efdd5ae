stored-results:
  line: report stored/results/bench-made-up.json stored/results/bench.json stored/results/depthwise-made-up.json
    stored/results/depthwise.json --json
  status: 0
  prints: {report: report.html}
  writes:
    report.html: [<including>, connect, small-arm, pi, made-up, '12.5', '14.5', classifier-intel,
      desk, raw-onnx, '0.0166', block1, partly, '5.76', block2, inconclusive, mobile, 10.3.0,
      fp16, Cortex-A78AE, aarch64, '5.15', 3.10.12, schedutil, 15W, 1.32.0, fp32, '1.1', Conv2_0,
      x86_64, 3.11.7, tflite-runtime, 2.14.0, int8, '1250', other-arm, Cortex-A72, '6.6',
      3.11.2, ondemand, conv1/Conv, Reorder, 2026.5.1, post-processing, '0.0548', '0.0211',
      x/Quantize_abcd_acdb_Conv0_0/Conv/WithoutBiases, '0.001', Conv0_0/Conv, '0.004', Gemm3_0/Linear,
      '0.0244', '0.007', Conv1_0/Conv, '0.005', ReorderOutput_token_4, '0.003', GlobalAveragePool2_0/ReduceMean,
      Flatten3_0/Reshape, Gemm4_0/Linear]
