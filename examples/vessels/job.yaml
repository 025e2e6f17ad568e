# Trains a 3D CNN to classify 28 x 28 x 28 volumes as aneurysms or healthy vessels.
# The data is VesselMNIST3D from MedMNIST v2 (Yang et al. 2023), which was made from IntrA (Yang et
# al. 2020). Its licence is CC BY 4.0.
#
#   trainer examples/vessels/job.yaml --data vesselmnist3d.npz --validation vesselmnist3d.npz
model: ../conv3d/conv3d.json
input-shape: [28, 28, 28, 1]
rescale: 1/255

loss: sparse_categorical_crossentropy
# 89% of the vessels are healthy, so accuracy would say little. 'multi_label' computes the AUC of
# each class separately, instead of pooling both classes into one curve.
metrics: [{AUC: {multi_label: true, name: AUC}}]
batch-size: 16
epochs: 10
