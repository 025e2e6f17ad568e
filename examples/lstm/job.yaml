# Trains a Keras model with two LSTM layers to forecast a time series. It predicts the next value of
# the column 'level' from the last 96 rows of seven columns.
model: lstm.json

data: ../shapes/waves.csv
inputs: [level, a, b, c, d, e, f]
targets: level
window: 96
standardize: true
validation-split: 0.25

loss: mse
metrics: [rmse]
learning-rate: {CosineDecay: {initial_learning_rate: 0.005, decay_steps: 160}}
batch-size: 32
epochs: 10
