# Models for onnx_export.py, each with the shapes of the samples that it must take.
strides:
  shapes: [[37, 50, 3], [16, 9, 3], [131, 64, 3]]
  layers:
    - Input: {shape: [null, null, 3]}
    - Conv2D: {filters: 4, kernel_size: 3, strides: 2, padding: same, activation: relu}
    - BatchNormalization
    - MaxPooling2D: {pool_size: 3, strides: 2, padding: same}
    - DepthwiseConv2D: {kernel_size: 3, dilation_rate: 2, depth_multiplier: 2, padding: same}
    - AveragePooling2D: {padding: same}
    - Conv2DTranspose: {filters: 4, kernel_size: 3, strides: 2, padding: same}
    - MaxPooling2D
    - GroupNormalization: {groups: 2}
    - UpSampling2D: {size: [2, 3]}
    - UpSampling2D: {interpolation: bilinear}
    - ZeroPadding2D: {padding: [[1, 2], [0, 3]]}
    - Cropping2D: {cropping: [[0, 1], [2, 0]]}
    - Dense: {units: 3, activation: softmax}
skip connection:
  shapes: [[16, 24, 1], [200, 52, 1]]
  layers:
    - Input: {shape: [null, null, 1]}
    - Conv2D: {name: skip, filters: 16, kernel_size: 3, padding: same}
    - MaxPooling2D: {pool_size: 4}
    - Conv2DTranspose: {name: up, filters: 16, kernel_size: 4, strides: 4}
    - Concatenate: {inputs: [skip, up]}
    - Conv2D: {name: joined, filters: 4, kernel_size: 3, padding: same}
    - GlobalAveragePooling2D
    - Dense: {name: gate, units: 4, activation: sigmoid}
    - Multiply: {inputs: [joined, gate]}
resizing:
  shapes: [[40, 33, 2], [65, 67, 2], [30, 30, 2]]
  layers:
    - Input: {name: x, shape: [null, null, 2]}
    - Resizing: {name: smooth, height: 65, width: 20}
    - Resizing: {name: nearest, inputs: x, height: 65, width: 20, interpolation: nearest}
    - Add: {inputs: [smooth, nearest]}
    - Resizing: {name: fixed, height: 10, width: 12, interpolation: nearest}
    - CenterCrop: {name: middle, inputs: x, height: 10, width: 12}
    - Add: {inputs: [fixed, middle]}
    - Dense: {units: 2}
masked steps:
  shapes: [[7, 3], [2, 3], [150, 3]]
  layers:
    - Input: {shape: [null, 3]}
    - Masking
    - Bidirectional: {layer: {LSTM: {units: 4, return_sequences: true}}}
    - GRU: {units: 3, return_sequences: true, use_bias: false}
    - LayerNormalization
    - SimpleRNN: {units: 3}
video:
  shapes: [[3, 8, 9, 1], [5, 12, 7, 1]]
  layers:
    - Input: {shape: [null, null, null, 1]}
    - TimeDistributed: {layer: {Conv2D: {filters: 3, kernel_size: 3}}}
    - TimeDistributed: {layer: GlobalMaxPooling2D}
    - Conv1D: {filters: 2, kernel_size: 2, padding: causal}
    - Flatten
formulas:
  shapes: [[6, 4], [9, 4]]
  layers:
    - Input: {shape: [null, 4]}
    - Dense: {units: 4}
    - Expression: {formula: "x[:, 1:] - flip(x[:, :-1], 1) * std(x, axis=1, keepdims=True) + x[:, -1:]"}
    - Expression: {formula: "where(x > 0, log1p(abs(x)), x % 0.7) + argmax(x, -1, True) * [1, 2, 3, 4]"}
    - Expression: {formula: "stack([sin(x), ones_like(x) + min(x, axis=-1, keepdims=True)], axis=2)"}
    - Expression: {formula: "transpose(x[..., ::2], [0, 3, 1, 2]) ** 3"}
detector:
  shapes: [[50, 76, 3]]
  layers:
    - Input: {shape: [50, 76, 3]}
    - Conv2D: {name: fine, filters: 8, kernel_size: 5, strides: 4, padding: same, activation: relu}
    - Conv2D: {name: middle, filters: 8, kernel_size: 3, strides: 2, padding: same}
    - Conv2D: {name: coarse, filters: 8, kernel_size: 3, strides: 2, padding: same}
    - MaskRCNN: {inputs: [fine, middle, coarse], classes: 2, channels: 8, box_units: 16,
                 anchor_sizes: [16, 48, 96, 128], candidates: 60, proposals: 40, detections: 30}
attention:
  shapes: [[5, 4, 6], [70, 4, 6]]
  layers:
    - Input: {shape: [null, 4, 6], name: x}
    - Dense: {units: 6, name: query}
    - Expression: {formula: "x[:, :, :2]", inputs: x, name: key}
    - Dense: {units: 3, name: value}
    - Expression: {formula: "x[:, :, 0, 0] > 0", inputs: x, name: mask}
    - ScaledDotProductAttention: {inputs: [query, key, value, mask], use_mask: true, causal: true}
