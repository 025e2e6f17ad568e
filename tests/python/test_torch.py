"""Modules, losses and optimizers, held to PyTorch."""

import copy

import pytest

import mpi_trainer

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional
DataLoader, TensorDataset = torch.utils.data.DataLoader, torch.utils.data.TensorDataset


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def vector(module):
    return torch.cat([tensor.flatten().float() for tensor in module.state_dict().values()])


def train_in_torch(module, batches, loss, optimizer, scheduler, epochs):
    means = []
    for _ in range(epochs):
        total = 0
        for *inputs, y in batches:
            optimizer.zero_grad()
            value = loss(module(*inputs), y)
            value.backward()
            optimizer.step()
            total += value.item() * len(y)
        means.append(total / len(batches.dataset))
        if scheduler:
            scheduler.step()
    return means


def assert_trains_alike(ours, data, loss, optimizer_for, scheduler_for=lambda _: None, **own):
    """PyTorch takes the first and the last epoch of both, so the state goes both ways."""
    theirs, before = copy.deepcopy(ours), vector(ours)
    batches = DataLoader(data, 4)
    optimizer = optimizer_for(theirs)
    wanted = train_in_torch(theirs, batches, loss, optimizer, scheduler_for(optimizer), 4)
    optimizer = optimizer_for(ours)
    scheduler = scheduler_for(optimizer)
    train_in_torch(ours, batches, loss, optimizer, scheduler, 1)
    history = mpi_trainer.fit(
        ours,
        data,
        loss=loss,
        optimizer=optimizer,
        scheduler=scheduler,
        batch_size=4,
        epochs=2,
        shuffle=False,
        verbose=0,
        **own,
    )
    train_in_torch(ours, batches, loss, optimizer, scheduler, 1)
    assert history.history["loss"] == pytest.approx(wanted[1:3], rel=1e-3)
    assert (vector(ours) - vector(theirs)).norm() < 2e-3 * (vector(theirs) - before).norm()


def test_groups_frozen_parameters_and_a_scheduler_on_three_ranks():
    module = nn.Sequential(
        nn.Conv2d(2, 4, 3, bias=False),
        nn.BatchNorm2d(4),
        nn.Tanh(),
        nn.Conv2d(4, 4, 1),
        nn.BatchNorm2d(4).eval(),
        nn.Flatten(),
        nn.Linear(64, 3),
    )
    module[3].bias.requires_grad = False

    def optimizer_for(m):
        head = {"params": m[6].parameters(), "lr": 0.02, "weight_decay": 0.3}
        return torch.optim.AdamW([{"params": m[:6].parameters()}, head], 0.005, eps=1e-3)

    def scheduler_for(optimizer):
        return torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4, eta_min=0.004)

    data = TensorDataset(torch.randn(11, 2, 6, 6), torch.randint(3, (11,)))
    assert_trains_alike(
        module,
        data,
        nn.CrossEntropyLoss(label_smoothing=0.1),
        optimizer_for,
        scheduler_for,
        ranks=3,
    )


def test_own_loss_on_masks_with_channels_first():
    def loss(logits, y):
        hot = functional.one_hot(y, 3).permute(0, 3, 1, 2).float()
        p = logits.softmax(1)
        dice = (2 * (p * hot).sum((0, 2, 3)) + 1) / ((p + hot).sum((0, 2, 3)) + 1)
        return functional.cross_entropy(logits, y, torch.tensor([0.2, 1, 2])) + 1 - dice.mean()

    def optimizer_for(m):
        return torch.optim.SGD(m.parameters(), 0.1, momentum=0.9, weight_decay=0.1, nesterov=True)

    data = TensorDataset(torch.randn(8, 2, 5, 4), torch.randint(3, (8, 5, 4)))
    scheduler_for = lambda optimizer: torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)  # noqa: E731
    assert_trains_alike(
        nn.Conv2d(2, 3, 3, padding=1), data, loss, optimizer_for, scheduler_for, ranks=2
    )


def test_loss_between_several_outputs():
    class Twins(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.unused = nn.Linear(5, 3), nn.Linear(2, 2)

        def forward(self, left, right):
            return self.embed(left).tanh(), self.embed(right).tanh()

    def contrastive(outputs, same):
        distance = functional.pairwise_distance(*outputs)
        return (same * distance**2 + (1 - same) * (2 - distance).clamp(min=0) ** 2).sum() / len(
            same
        )

    data = TensorDataset(torch.randn(10, 5), torch.randn(10, 5), torch.randint(2, (10,)).float())
    assert_trains_alike(
        Twins(),
        data,
        contrastive,
        lambda m: torch.optim.RMSprop(m.parameters(), momentum=0.5, weight_decay=0.1),
    )


def test_the_padding_row_of_an_embedding_does_not_train():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Embedding(9, 4, padding_idx=0), nn.Flatten(), nn.Linear(20, 2))
    theirs = copy.deepcopy(ours)
    x, y = torch.randint(9, (16, 5)), torch.rand(16, 2)
    optimizer = torch.optim.SGD(ours.parameters(), 0.1)
    mpi_trainer.fit(ours, x, y, loss=nn.MSELoss(), optimizer=optimizer, batch_size=16, verbose=0)
    nn.MSELoss()(theirs(x), y).backward()
    torch.optim.SGD(theirs.parameters(), 0.1).step()
    assert not ours[0].weight[0].any()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x) if x.sum() > 0 else x


@pytest.mark.parametrize(
    ("module", "loss"),
    [
        (Branching(2, 2), nn.MSELoss()),
        (nn.Linear(2, 2), lambda a, b: a.sum() if b.sum() > 0 else a.mean()),
    ],
)
def test_a_branch_on_the_data_is_refused_with_its_line(module, loss):
    with pytest.raises(
        mpi_trainer.TrainerError, match=r"test_torch.py:\d+, .* > 0 .*branches on the data"
    ):
        mpi_trainer.fit(
            module,
            torch.rand(4, 2),
            torch.rand(4, 2),
            loss=loss,
            optimizer=torch.optim.SGD(module.parameters()),
        )
