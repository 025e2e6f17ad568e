"""A ConvNeXt from timm, with two groups of parameters and a Dataset that draws stripes."""

import timm
import torch

import mpi_trainer


class Stripes(torch.utils.data.Dataset):
    def __init__(self, seeds: range) -> None:
        self.seeds = seeds

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        noise = torch.randn(3, 64, 64, generator=torch.Generator().manual_seed(self.seeds[index]))
        label = index % 4
        return noise + torch.sin(torch.arange(64) * (label + 1) / 4), label


module = timm.create_model("convnext_atto", num_classes=4)
module.stem.requires_grad_(False)
optimizer = torch.optim.AdamW(
    [{"params": module.stages.parameters()}, {"params": module.head.parameters(), "lr": 1e-3}],
    lr=2e-4,
)

mpi_trainer.fit(
    module,
    Stripes(range(256)),
    loss=torch.nn.CrossEntropyLoss(),
    optimizer=optimizer,
    scheduler=torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 3),
    metrics=["accuracy"],
    validation_data=Stripes(range(256, 320)),
    batch_size=16,
    epochs=3,
    ranks=2,
)
torch.save(module.state_dict(), "convnext.pt")
