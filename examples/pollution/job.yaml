# Trains two LSTM layers to forecast the next hour's air pollution from the last 24 hours.
# The data is Beijing PM2.5 (Song Xi Chen; Liang et al. 2015):
# pollution.csv in github.com/jbrownlee/Datasets.
#
#   trainer examples/pollution/job.yaml --data pollution.csv
model: ../lstm/lstm.json
input-shape: [24, 7]

inputs: [pm2.5, DEWP, TEMP, PRES, Iws, Is, Ir]
targets: pm2.5
window: 24
standardize: true
validation-split: 0.2  # A time series is split by time, so this holds out the last fifth.

loss: mse
metrics: [rmse]
batch-size: 128
epochs: 10
