# Tells aneurysms from healthy vessels in 28 x 28 x 28 volumes. The data is VesselMNIST3D from
# MedMNIST v2 (Yang et al. 2023), which was made from IntrA (Yang et al. 2020); CC BY 4.0.
#
#   trainer examples/vessels/job.yaml --data vesselmnist3d.npz --validation vesselmnist3d.npz
model: ../conv3d/conv3d.json
input-shape: [28, 28, 28, 1]
rescale: 1/255

loss: sparse_categorical_crossentropy
# 89% are healthy. Accuracy would say little, and so would one curve for both units together.
metrics: [{AUC: {multi_label: true, name: AUC}}]
batch-size: 16
epochs: 10
