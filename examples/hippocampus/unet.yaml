# A U-Net of three levels with instance norm, as MONAI's DynUNet builds it, and a second output at
# half the size for deep supervision.
layers:
  - Input: {shape: [null, null, null, 1]}
  - Conv3D: {filters: 16, kernel_size: 3, padding: same, use_bias: false}
  - GroupNormalization: {groups: -1}
  - LeakyReLU: {negative_slope: 0.01}
  - Conv3D: {filters: 16, kernel_size: 3, padding: same, use_bias: false}
  - GroupNormalization: {groups: -1}
  - LeakyReLU: {negative_slope: 0.01, name: top}

  - Conv3D: {filters: 32, kernel_size: 3, strides: 2, padding: same, use_bias: false}
  - GroupNormalization: {groups: -1}
  - LeakyReLU: {negative_slope: 0.01}
  - Conv3D: {filters: 32, kernel_size: 3, padding: same, use_bias: false}
  - GroupNormalization: {groups: -1}
  - LeakyReLU: {negative_slope: 0.01, name: middle}

  - Conv3D: {filters: 64, kernel_size: 3, strides: 2, padding: same, use_bias: false}
  - GroupNormalization: {groups: -1}
  - LeakyReLU: {negative_slope: 0.01}
  - Conv3D: {filters: 64, kernel_size: 3, padding: same, use_bias: false}
  - GroupNormalization: {groups: -1}
  - LeakyReLU: {negative_slope: 0.01, name: bottom}

  - Conv3DTranspose: {filters: 32, kernel_size: 2, strides: 2, use_bias: false, name: half_up}
  - Concatenate: {inputs: [half_up, middle]}
  - Conv3D: {filters: 32, kernel_size: 3, padding: same, use_bias: false}
  - GroupNormalization: {groups: -1}
  - LeakyReLU: {negative_slope: 0.01}
  - Conv3D: {filters: 32, kernel_size: 3, padding: same, use_bias: false}
  - GroupNormalization: {groups: -1}
  - LeakyReLU: {negative_slope: 0.01, name: half}

  - Conv3DTranspose: {filters: 16, kernel_size: 2, strides: 2, use_bias: false, name: full_up}
  - Concatenate: {inputs: [full_up, top]}
  - Conv3D: {filters: 16, kernel_size: 3, padding: same, use_bias: false}
  - GroupNormalization: {groups: -1}
  - LeakyReLU: {negative_slope: 0.01}
  - Conv3D: {filters: 16, kernel_size: 3, padding: same, use_bias: false}
  - GroupNormalization: {groups: -1}
  - LeakyReLU: {negative_slope: 0.01, name: full}

  - Conv3D: {filters: 3, kernel_size: 1, activation: softmax, name: mask}
  - Conv3D: {filters: 3, kernel_size: 1, activation: softmax, inputs: half, name: coarse_mask}
outputs: [mask, coarse_mask]
