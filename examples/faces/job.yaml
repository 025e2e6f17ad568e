# Trains a Siamese network to tell whether two photographs show the same person, even a person
# who is not in the training data.
# The data is the ORL Database of Faces (Olivetti Research Laboratory; Samaria and Harter 1994):
# data/faces in github.com/harveyslash/Facial-Similarity-with-Siamese-Networks-in-Pytorch.
#
#   examples/faces/list.sh PATH/faces
#   trainer examples/faces/job.yaml --data people-1-30.csv
model:
  - Input: {shape: [69, 69, 1], name: left}
  - Input: {shape: [69, 69, 1], name: right}
  - Sequential:
      name: branch
      inputs: [left]
      layers:
        - Conv2D: {filters: 16, kernel_size: 3, activation: relu}
        - MaxPooling2D
        - Conv2D: {filters: 32, kernel_size: 3, activation: relu}
        - MaxPooling2D
        - Conv2D: {filters: 64, kernel_size: 3, activation: relu}
        - MaxPooling2D
        - Flatten
        - Dense: {units: 32}
  - Reuse: {layer: branch, inputs: [right], name: twin}  # Shares the weights of the branch.
  - Expression:  # The Euclidean distance between the two embeddings.
      formula: sqrt(maximum(sum(square(x1 - x2), axis=1, keepdims=True), epsilon()))
      inputs: [branch, twin]

# The model takes two images, but the data lists single images. So trainer draws random pairs, half
# of which show the same person.
standardize: true
repeat: 8  # Draws 2,400 pairs in each epoch.
loss: {Contrastive: {margin: 1}}
metrics: [AUC]
batch-size: 32
max-steps: 400
