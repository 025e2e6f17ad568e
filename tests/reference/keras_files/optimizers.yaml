model:
  - Input: {shape: [5]}
  - Dense: {units: 4, activation: tanh, name: first}
  - Dense: {units: 2, name: second}
optimizers:
  rmsprop: {RMSprop: {learning_rate: 0.01}}
  rmsprop_centered: {RMSprop: {learning_rate: 0.01, rho: 0.8, centered: true}}
  rmsprop_momentum: {RMSprop: {learning_rate: 0.01, momentum: 0.7, weight_decay: 0.5}}
  adagrad: {Adagrad: {learning_rate: 0.1, initial_accumulator_value: 0.3}}
  adadelta: {Adadelta: {learning_rate: 1.0, epsilon: 0.0001}}
  nadam: {Nadam: {learning_rate: 0.02}}
  amsgrad: {Adam: {learning_rate: 0.05, beta_2: 0.5, amsgrad: true}}
  clipvalue: {SGD: {learning_rate: 0.1, clipvalue: 0.2}}
  clipnorm: {SGD: {learning_rate: 0.1, clipnorm: 0.8}}
  global_clipnorm: {SGD: {learning_rate: 0.1, momentum: 0.5, global_clipnorm: 1.5}}
  averaged: {Adam: {learning_rate: 0.05, use_ema: true, ema_momentum: 0.8}}
  overwritten: {SGD: {learning_rate: 0.1, use_ema: true, ema_momentum: 0.6, ema_overwrite_frequency: 5}}
  exponential:
    SGD: {learning_rate: {ExponentialDecay: {initial_learning_rate: 0.1, decay_steps: 3, decay_rate: 0.6, staircase: true}}}
  inverse_time:
    SGD: {learning_rate: {InverseTimeDecay: {initial_learning_rate: 0.1, decay_steps: 2, decay_rate: 0.5}}}
  cosine:
    SGD: {learning_rate: {CosineDecay: {initial_learning_rate: 0.0, warmup_target: 0.1, warmup_steps: 3, decay_steps: 7, alpha: 0.1}}}
  restarts:
    SGD: {learning_rate: {CosineDecayRestarts: {initial_learning_rate: 0.1, first_decay_steps: 3, t_mul: 1.5, m_mul: 0.5}}}
  polynomial:
    SGD: {learning_rate: {PolynomialDecay: {initial_learning_rate: 0.1, decay_steps: 5, power: 2.0, cycle: true}}}
  piecewise:
    SGD: {learning_rate: {PiecewiseConstantDecay: {boundaries: [2, 7], values: [0.05, 0.1, 0.01]}}}
