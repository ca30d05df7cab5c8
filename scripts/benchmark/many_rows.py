"""A plain loop over a million rows, with an evaluation and a save after each epoch."""

import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

ROWS, EPOCHS = 1_000_000, 10


def make_loader(rows: int, shuffle: bool) -> DataLoader[tuple[torch.Tensor, ...]]:
    inputs = torch.randn(rows, 32)
    return DataLoader(TensorDataset(inputs, inputs[:, :10].argmax(1)), 32, shuffle=shuffle)


def main() -> None:
    training, held_out = make_loader(ROWS, shuffle=True), make_loader(ROWS // 10, shuffle=False)
    model = nn.Sequential(nn.Linear(32, 256), nn.ReLU(), nn.Dropout(0.1), nn.Linear(256, 10))
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(EPOCHS):
        model.train()
        for inputs, classes in training:
            optimizer.zero_grad()
            functional.cross_entropy(model(inputs), classes).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        model.eval()
        with torch.no_grad():
            losses = [functional.cross_entropy(model(inputs), classes) for inputs, classes in held_out]
        print(f"validation loss: {torch.stack(losses).mean():.5f}")
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, "last.pt")
    print("done")


if __name__ == "__main__":
    main()
